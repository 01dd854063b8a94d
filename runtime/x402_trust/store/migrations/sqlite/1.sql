-- Format 1. Amounts are USDC units. Times are epoch milliseconds, but valid_before is in the chain's seconds.

CREATE TABLE payments (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    run          TEXT    NOT NULL,  -- the process that reserved it
    api_base     TEXT    NOT NULL,
    request_key  TEXT    NOT NULL,
    tool         TEXT    NOT NULL,
    subject      TEXT    NOT NULL,
    wallet       TEXT    NOT NULL,
    chain_id     INTEGER NOT NULL,
    pay_to       TEXT    NOT NULL,
    amount       INTEGER NOT NULL CHECK (amount > 0),
    nonce        TEXT    NOT NULL,
    valid_before INTEGER NOT NULL,
    created_at   INTEGER NOT NULL,
    attended_at  INTEGER,           -- the last sign of life from the process that signs or sends it
    state        TEXT    NOT NULL CHECK (state IN ('reserved', 'sent', 'settled', 'unknown', 'void')),
    header       TEXT,              -- the signed payment, while it may be sent again
    batch        TEXT,              -- JSON: the tier and URLs of a look-up of scores, for as long as the header
    closed       INTEGER NOT NULL DEFAULT 0,  -- the outcome reached a caller: the same request now buys anew
    answer_id    INTEGER,
    success      INTEGER,
    tx_hash      TEXT,
    error_reason TEXT
);
CREATE INDEX payments_by_request ON payments (request_key);
CREATE INDEX payments_by_time ON payments (wallet, created_at);
CREATE INDEX payments_with_batch ON payments (valid_before) WHERE batch IS NOT NULL;
CREATE INDEX payments_unresolved ON payments (wallet, valid_before) WHERE state IN ('reserved', 'sent', 'unknown');

-- Sums of the payments that are not void, so that checking a cap costs the same however long the ledger is.
CREATE TABLE run_totals (run TEXT PRIMARY KEY, units INTEGER NOT NULL, calls INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE minute_totals (
    wallet TEXT, minute INTEGER, units INTEGER NOT NULL, PRIMARY KEY (wallet, minute)
) WITHOUT ROWID;

CREATE TRIGGER count_payment AFTER INSERT ON payments WHEN new.state != 'void' BEGIN
    INSERT INTO run_totals VALUES (new.run, new.amount, 1)
        ON CONFLICT (run) DO UPDATE SET units = units + new.amount, calls = calls + 1;
    INSERT INTO minute_totals VALUES (new.wallet, new.created_at / 60000, new.amount)
        ON CONFLICT (wallet, minute) DO UPDATE SET units = units + new.amount;
END;

CREATE TRIGGER release_payment AFTER UPDATE OF state ON payments WHEN new.state = 'void' AND old.state != 'void' BEGIN
    UPDATE run_totals SET units = units - old.amount, calls = calls - 1 WHERE run = old.run;
    UPDATE minute_totals SET units = units - old.amount WHERE wallet = old.wallet AND minute = old.created_at / 60000;
END;

CREATE TABLE answers (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    api_base     TEXT    NOT NULL,
    request_key  TEXT    NOT NULL,
    tool         TEXT    NOT NULL,
    subject      TEXT    NOT NULL,
    saved_at     INTEGER NOT NULL,
    size         INTEGER NOT NULL,
    sha256       TEXT    NOT NULL,
    question     TEXT    NOT NULL,  -- JSON: the request's arguments
    payment      TEXT               -- JSON
);
CREATE INDEX answers_by_request ON answers (request_key);
CREATE INDEX answers_by_time ON answers (saved_at);

-- Apart from the answer, so that recording a verification does not write megabytes again.
CREATE TABLE answer_bodies (answer_id INTEGER PRIMARY KEY REFERENCES answers ON DELETE CASCADE, body BLOB NOT NULL);
CREATE TABLE answer_verifications (
    answer_id INTEGER PRIMARY KEY REFERENCES answers ON DELETE CASCADE, verification TEXT NOT NULL
);

-- The newest answer that scores each URL.
CREATE TABLE scored_urls (
    api_base TEXT, url TEXT, answer_id INTEGER NOT NULL REFERENCES answers ON DELETE CASCADE,
    PRIMARY KEY (api_base, url)
) WITHOUT ROWID;
CREATE INDEX scored_urls_by_answer ON scored_urls (answer_id);

CREATE TABLE answer_totals (bytes INTEGER NOT NULL);
INSERT INTO answer_totals VALUES (0);
CREATE TRIGGER count_answer AFTER INSERT ON answers BEGIN UPDATE answer_totals SET bytes = bytes + new.size; END;
CREATE TRIGGER release_answer AFTER DELETE ON answers BEGIN UPDATE answer_totals SET bytes = bytes - old.size; END;

CREATE TABLE watches (
    api_base     TEXT    NOT NULL,
    watch_id     TEXT    NOT NULL,
    secret       TEXT    NOT NULL,
    endpoint     TEXT,
    created_at   INTEGER NOT NULL,
    expires_at   INTEGER,
    cancelled    INTEGER NOT NULL DEFAULT 0,
    events       TEXT,              -- JSON list
    sensitivity  INTEGER,
    since        TEXT,
    watch_since  TEXT,
    PRIMARY KEY (api_base, watch_id)
) WITHOUT ROWID;
