-- Format 2.

-- A digest of the key that the caller gave, if any.
ALTER TABLE payments ADD COLUMN idempotency_key TEXT;
CREATE INDEX payments_by_idempotency_key ON payments (idempotency_key) WHERE idempotency_key IS NOT NULL;

-- An open payment's answer goes to the next call that asks for it. Under format 1 that call may have bought anew.
UPDATE payments SET closed = 1, header = NULL, batch = NULL
WHERE closed = 0 AND answer_id IS NOT NULL AND EXISTS (
    SELECT 1 FROM payments later
    WHERE later.request_key = payments.request_key AND later.wallet = payments.wallet AND later.id > payments.id
      AND later.state != 'void'
);
CREATE INDEX payments_open ON payments (request_key) WHERE closed = 0;

-- For a purchase from a seller, api_base holds the seller's origin, subject its endpoint, and header is sealed.
ALTER TABLE payments ADD COLUMN host TEXT;           -- the seller's, for its daily cap
ALTER TABLE payments ADD COLUMN agent TEXT;
ALTER TABLE payments ADD COLUMN decision_id INTEGER;
ALTER TABLE payments ADD COLUMN approval_id TEXT;
ALTER TABLE payments ADD COLUMN signature TEXT;
ALTER TABLE payments ADD COLUMN answer_status INTEGER;  -- the HTTP status of what was delivered
ALTER TABLE payments ADD COLUMN answer_sha256 TEXT;
ALTER TABLE payments ADD COLUMN undelivered INTEGER;    -- 1 if we saw the seller fail to give a 2xx
CREATE INDEX payments_by_seller ON payments (api_base, wallet);
CREATE INDEX payments_by_approval ON payments (approval_id) WHERE approval_id IS NOT NULL;
CREATE INDEX payments_delivered ON payments (subject, created_at) WHERE host IS NOT NULL AND answer_status < 300;
CREATE INDEX payments_undelivered ON payments (host, created_at) WHERE undelivered = 1 AND state != 'void';

-- minute_totals also has a row for each host and each agent of a wallet, and run_totals for each agent of a run.
CREATE TRIGGER count_shares AFTER INSERT ON payments WHEN new.state != 'void' BEGIN
    INSERT INTO minute_totals
        SELECT share, new.created_at / 60000, new.amount
        FROM (SELECT new.wallet || ' host ' || new.host AS share UNION SELECT new.wallet || ' agent ' || new.agent)
        WHERE share IS NOT NULL
        ON CONFLICT (wallet, minute) DO UPDATE SET units = units + new.amount;
    INSERT INTO run_totals SELECT new.run || ' agent ' || new.agent, new.amount, 1 WHERE new.agent IS NOT NULL
        ON CONFLICT (run) DO UPDATE SET units = units + new.amount, calls = calls + 1;
END;
CREATE TRIGGER release_shares AFTER UPDATE OF state ON payments WHEN new.state = 'void' AND old.state != 'void' BEGIN
    UPDATE minute_totals SET units = units - old.amount
    WHERE wallet IN (old.wallet || ' host ' || old.host, old.wallet || ' agent ' || old.agent)
      AND minute = old.created_at / 60000;
    UPDATE run_totals SET units = units - old.amount, calls = calls - 1 WHERE run = old.run || ' agent ' || old.agent;
END;

ALTER TABLE answers ADD COLUMN agent TEXT;
CREATE INDEX answers_free ON answers (id) WHERE payment IS NULL;
ALTER TABLE watches ADD COLUMN agent TEXT;

CREATE TABLE decisions (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    wallet        TEXT    NOT NULL,
    agent         TEXT,
    created_at    INTEGER NOT NULL,
    endpoint      TEXT    NOT NULL,
    method        TEXT,              -- NULL for a check, which pays no seller
    outcome       TEXT,              -- the gate's, or NULL if the call was refused before the gate
    facts         TEXT    NOT NULL,  -- JSON: the terms and the reasons
    quote_sha256  TEXT,
    report_sha256 TEXT,
    approval_id   TEXT,
    approved_by   TEXT,
    refusal       TEXT               -- the error's reason, if nothing was paid
);
CREATE TABLE reports (sha256 TEXT PRIMARY KEY, body BLOB NOT NULL);

CREATE TABLE approvals (
    id          TEXT    PRIMARY KEY,
    ticket      TEXT,              -- a secret of the host that is asking this question
    wallet      TEXT    NOT NULL,
    agent       TEXT,
    endpoint    TEXT    NOT NULL,
    method      TEXT    NOT NULL,
    pay_to      TEXT    NOT NULL,
    amount      INTEGER NOT NULL,
    chain_id    INTEGER NOT NULL,
    reasons     TEXT    NOT NULL,  -- JSON: messages by code
    status      TEXT    NOT NULL CHECK (status IN ('pending', 'once', 'always', 'rejected')),
    answered_by TEXT,
    created_at  INTEGER NOT NULL,
    expires_at  INTEGER NOT NULL
);
CREATE INDEX approvals_by_endpoint ON approvals (endpoint, expires_at);

CREATE TABLE freezes (wallet TEXT PRIMARY KEY, frozen_at INTEGER NOT NULL);
CREATE TABLE budgets (wallet TEXT PRIMARY KEY, daily INTEGER NOT NULL);
CREATE TABLE agents (
    name TEXT PRIMARY KEY, daily INTEGER NOT NULL, token_sha256 TEXT NOT NULL UNIQUE, created_at INTEGER NOT NULL
);
