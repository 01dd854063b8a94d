-- Format 3.

-- answer_status is now also set for a reply that brought no goods. A paid redirect counts as delivered.
UPDATE payments SET undelivered = 0 WHERE undelivered = 1 AND state != 'void' AND answer_id IS NOT NULL;
DROP INDEX payments_delivered;
CREATE INDEX payments_delivered ON payments (subject, created_at) WHERE host IS NOT NULL AND answer_id IS NOT NULL;

ALTER TABLE approvals ADD COLUMN request_key TEXT;  -- the request that a `once` is for; NULL from format 2
ALTER TABLE approvals ADD COLUMN fields TEXT;       -- JSON: the names of that request's query and body fields
ALTER TABLE approvals ADD COLUMN payee_varies INTEGER NOT NULL DEFAULT 0;  -- 1 if it covers any payee

-- The report behind the newest denial of each URL. `endpoint` is the spelling that all its spellings share.
-- For a template, it is the origin followed by `/*`.
CREATE TABLE denials (
    endpoint      TEXT    NOT NULL,
    resource      TEXT    NOT NULL,
    report_sha256 TEXT    NOT NULL,
    PRIMARY KEY (endpoint, resource)
);
INSERT INTO denials
    SELECT lower(rtrim(endpoint, '/')), endpoint, report_sha256 FROM decisions
    WHERE id IN (SELECT max(id) FROM decisions WHERE outcome = 'deny' AND report_sha256 IS NOT NULL GROUP BY endpoint);

-- The URLs of each bulk look-up that is being paid for, so that the planner can repeat it exactly as it was.
CREATE TABLE batches (request_key TEXT PRIMARY KEY, batch TEXT NOT NULL, created_at INTEGER NOT NULL);
INSERT INTO batches
    SELECT request_key, min(batch), max(created_at) FROM payments
    WHERE batch IS NOT NULL AND tool = 'x402_trust_bulk' GROUP BY request_key;
DROP INDEX payments_with_batch;

-- A payment names its network by CAIP-2, and its method. Columns are renamed, as SQLite before 3.35 cannot drop one.
ALTER TABLE payments RENAME COLUMN chain_id TO network;
ALTER TABLE approvals RENAME COLUMN chain_id TO network;
ALTER TABLE payments RENAME COLUMN batch TO for_host;  -- for a report that has led to no purchase: the seller's host
ALTER TABLE payments ADD COLUMN method TEXT NOT NULL DEFAULT 'eip3009';
ALTER TABLE payments ADD COLUMN payer TEXT;  -- the address that signed, where that is not the one in `wallet`
ALTER TABLE payments ADD COLUMN settled_amount INTEGER;  -- what was taken, once that is known; `amount` is what was signed
UPDATE payments
    SET network = 'eip155:' || network, for_host = NULL, settled_amount = CASE WHEN state = 'settled' THEN amount END;
UPDATE approvals SET network = 'eip155:' || network;
ALTER TABLE payments ADD COLUMN by_usage INTEGER;  -- 1 if `amount` is a maximum
ALTER TABLE payments ADD COLUMN extra TEXT;  -- whatever else the method has signed
ALTER TABLE approvals ADD COLUMN by_usage INTEGER NOT NULL DEFAULT 0;
CREATE INDEX payments_for_host ON payments (for_host, subject) WHERE for_host IS NOT NULL;
CREATE INDEX approvals_pending ON approvals (expires_at) WHERE status = 'pending';

-- Room under the caps that is kept for a purchase while its report is bought.
CREATE TABLE holds (
    wallet     TEXT    NOT NULL,
    purchase   TEXT    NOT NULL,  -- the order's identity
    run        TEXT    NOT NULL,
    agent      TEXT,
    host       TEXT,
    job        TEXT,
    process_job TEXT,
    units      INTEGER NOT NULL,
    host_units INTEGER NOT NULL,  -- a host's cap counts either the report or the purchase, so this is the larger
    calls      INTEGER NOT NULL,
    price      INTEGER NOT NULL,
    network    TEXT    NOT NULL,
    report_network TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (wallet, purchase)
);

-- The payments that wait for their turn. In each queue, the lowest place has the turn. See payment/turns.py.
CREATE TABLE turns (name TEXT PRIMARY KEY, queue TEXT NOT NULL, place INTEGER NOT NULL, renewed_at INTEGER NOT NULL);

-- Reports that were bought and did not confirm an endpoint's terms. Format 2 kept these as URLs with a fragment.
CREATE TABLE unconfirmed_terms (
    api_base TEXT NOT NULL, resource TEXT NOT NULL, difference TEXT NOT NULL, noted_at INTEGER NOT NULL
);
CREATE INDEX unconfirmed_terms_by_resource ON unconfirmed_terms (resource, noted_at);
DELETE FROM scored_urls WHERE url LIKE '%#%';

-- A small body is in answer_bodies. A large or streamed one is here, and its row there is empty.
-- After its first 4 MiB, a body may go on in a file: see store/body_files.py.
CREATE TABLE body_pieces (
    body_id TEXT NOT NULL, number INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (body_id, number)
);
ALTER TABLE answers ADD COLUMN body_id TEXT;  -- NULL for a small body
CREATE INDEX answers_in_pieces ON answers (body_id) WHERE body_id IS NOT NULL;
-- The bodies of deleted answers, whose pieces have still to be deleted.
CREATE TABLE discarded_bodies (body_id TEXT PRIMARY KEY);
CREATE TRIGGER discard_body AFTER DELETE ON answers WHEN old.body_id IS NOT NULL BEGIN
    INSERT OR IGNORE INTO discarded_bodies VALUES (old.body_id);
END;
CREATE TRIGGER recount_answer AFTER UPDATE OF size ON answers BEGIN
    UPDATE answer_totals SET bytes = bytes + new.size - old.size;
END;
ALTER TABLE answers ADD COLUMN complete INTEGER NOT NULL DEFAULT 1;  -- 0 while it arrives, and if it was cut off
ALTER TABLE payments ADD COLUMN partial_id INTEGER;  -- the payment's answer that is not complete

-- An unread answer is never deleted to make room. store/retention.py has the values.
ALTER TABLE answers ADD COLUMN unread INTEGER NOT NULL DEFAULT 0;
UPDATE answers SET unread = 1 WHERE id IN (SELECT answer_id FROM payments WHERE closed = 0);
CREATE INDEX answers_unread ON answers (agent) WHERE unread != 0;
-- This also runs when a payment is closed once more, because a job's goods may come after their payment was closed.
CREATE TRIGGER hand_over_answer AFTER UPDATE OF closed ON payments BEGIN
    UPDATE answers SET unread = 1 - new.closed WHERE id IN (new.answer_id, new.partial_id) AND unread = new.closed;
END;

ALTER TABLE payments ADD COLUMN route_key TEXT;  -- a digest of the agent, the method and the URL without its query
CREATE INDEX payments_by_route ON payments (route_key) WHERE route_key IS NOT NULL;
ALTER TABLE payments ADD COLUMN claim TEXT;  -- see payment/claims.py
ALTER TABLE payments ADD COLUMN claimed_at INTEGER;

-- The jobs that sellers have started for a payment. `sealed` holds that payment, encrypted under the job's URL.
CREATE TABLE seller_jobs (
    url_key TEXT PRIMARY KEY, payment_id INTEGER NOT NULL, sealed TEXT NOT NULL, created_at INTEGER NOT NULL
);
CREATE INDEX seller_jobs_by_time ON seller_jobs (created_at);

-- The stored caps are by hour, day and month, and each may be missing. SQLite cannot drop a NOT NULL in place.
ALTER TABLE budgets RENAME TO daily_budgets;
CREATE TABLE budgets (wallet TEXT PRIMARY KEY, daily INTEGER, hourly INTEGER, monthly INTEGER);
INSERT INTO budgets (wallet, daily) SELECT wallet, daily FROM daily_budgets;
DROP TABLE daily_budgets;
ALTER TABLE agents RENAME TO daily_agents;
CREATE TABLE agents (
    name             TEXT PRIMARY KEY,
    daily            INTEGER,
    token_sha256     TEXT NOT NULL UNIQUE,
    created_at       INTEGER NOT NULL,
    hourly           INTEGER,
    monthly          INTEGER,
    sellers          TEXT,     -- the only hosts that it may pay, separated by spaces; empty for any
    expires_at       INTEGER,
    old_token_sha256 TEXT,     -- the token before the last rotation
    old_token_until  INTEGER
);
INSERT INTO agents (name, daily, token_sha256, created_at) SELECT * FROM daily_agents;
DROP TABLE daily_agents;

-- `job` is the agent's name, a space, and the job's name. A payment may count for its own job and for X402_JOB.
CREATE TABLE job_budgets (
    job TEXT PRIMARY KEY, agent TEXT, name TEXT NOT NULL, max_units INTEGER NOT NULL, created_at INTEGER NOT NULL
);
CREATE INDEX job_budgets_by_time ON job_budgets (created_at);
ALTER TABLE payments ADD COLUMN job TEXT;
ALTER TABLE payments ADD COLUMN process_job TEXT;

CREATE TABLE operators (
    name TEXT PRIMARY KEY, role TEXT NOT NULL, token_sha256 TEXT NOT NULL UNIQUE, created_at INTEGER NOT NULL
);

-- For the console's filters, and its page of one question.
CREATE INDEX payments_by_agent ON payments (wallet, coalesce(agent, ''), created_at);
CREATE INDEX payments_by_host ON payments (wallet, host, created_at) WHERE host IS NOT NULL;
CREATE INDEX payments_void ON payments (wallet, created_at) WHERE state = 'void';
CREATE INDEX decisions_by_approval ON decisions (approval_id) WHERE approval_id IS NOT NULL;

CREATE TABLE audit (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at  INTEGER NOT NULL,
    actor       TEXT    NOT NULL,
    action      TEXT    NOT NULL,
    subject     TEXT    NOT NULL,
    before_json TEXT    NOT NULL,
    after_json  TEXT    NOT NULL
);

ALTER TABLE payments ADD COLUMN trial INTEGER;  -- 1 for a trial purchase, which had no report
CREATE INDEX payments_trials_by_host ON payments (host) WHERE trial = 1 AND state != 'void';
CREATE INDEX payments_trials_by_time ON payments (created_at) WHERE trial = 1 AND state != 'void';
ALTER TABLE approvals ADD COLUMN allowed_host TEXT;  -- the endpoint's host, only in a row that `allow` made
CREATE INDEX approvals_allowed ON approvals (allowed_host, expires_at) WHERE allowed_host IS NOT NULL;

-- Money that the owner takes out. Each row is one signed EIP-3009 authorization.
CREATE TABLE withdrawals (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at    INTEGER NOT NULL,
    request_key   TEXT    NOT NULL UNIQUE,  -- the caller's name for this withdrawal
    actor         TEXT    NOT NULL,
    wallet        TEXT    NOT NULL,
    network       TEXT    NOT NULL,
    pay_to        TEXT    NOT NULL,  -- with its checksum
    amount        INTEGER NOT NULL,
    nonce         TEXT    NOT NULL,
    valid_before  INTEGER NOT NULL,  -- in epoch seconds
    signature     TEXT    NOT NULL,
    first_block   INTEGER NOT NULL,  -- the newest block when it was signed
    state         TEXT    NOT NULL,  -- `unknown` until the chain proves it `settled` or `void`
    closed        INTEGER NOT NULL,  -- 1 once a caller has been given the outcome
    tx_hash       TEXT,
    problem       TEXT,              -- why the last attempt to submit it did not settle it
    sending_until INTEGER NOT NULL DEFAULT 0,  -- until then, one call is submitting it and no other may
    resolved_at   INTEGER
);
CREATE INDEX withdrawals_by_expiry ON withdrawals (wallet, valid_before);
-- The chain's log names a payment only by its nonce.
CREATE INDEX payments_by_nonce ON payments (nonce);

-- One table counts the payments that are not void, for every cap. It replaces run_totals and minute_totals.
DROP TRIGGER count_payment;
DROP TRIGGER release_payment;
DROP TRIGGER count_shares;
DROP TRIGGER release_shares;
DROP TABLE run_totals;
DROP TABLE minute_totals;

CREATE TABLE usage (
    scope     TEXT    NOT NULL,  -- whose payments the row counts: see caps/cap.py
    span      INTEGER NOT NULL,  -- the length of time that it covers: a minute or a day
    wallet    TEXT    NOT NULL,  -- empty for a process or a job, which may pay from several wallets
    name      TEXT    NOT NULL,  -- the wallet, the agent, the host, the job or the process
    starts_at INTEGER NOT NULL,
    units     INTEGER NOT NULL,
    calls     INTEGER NOT NULL,
    PRIMARY KEY (scope, span, wallet, name, starts_at)
) WITHOUT ROWID;

-- SQLite has no procedures, so this empty view stands in for one: a row that is inserted here is added to `usage`.
CREATE VIEW usage_changes (run, wallet, agent, host, job, process_job, created_at, units, calls)
    AS SELECT 0, 0, 0, 0, 0, 0, 0, 0, 0 WHERE 0;
CREATE TRIGGER add_usage INSTEAD OF INSERT ON usage_changes BEGIN
    INSERT INTO usage
        SELECT scope, span, wallet, name, new.created_at - new.created_at % span, new.units, new.calls
        FROM (
            SELECT 'wallet' AS scope, new.wallet AS wallet, new.wallet AS name
            UNION ALL SELECT 'agent', new.wallet, new.agent
            UNION ALL SELECT 'host', new.wallet, new.host
            UNION ALL SELECT 'process', '', new.run
            UNION ALL SELECT 'agent_in_process', '', new.run || ' ' || new.agent
            UNION ALL SELECT 'job', '', new.job
            UNION ALL SELECT 'job', '', new.process_job
        ), (SELECT 60000 AS span UNION ALL SELECT 86400000)
        WHERE name IS NOT NULL
        ON CONFLICT (scope, span, wallet, name, starts_at)
        DO UPDATE SET units = units + excluded.units, calls = calls + excluded.calls;
END;
CREATE TRIGGER count_payment AFTER INSERT ON payments WHEN new.state != 'void' BEGIN
    INSERT INTO usage_changes VALUES (
        new.run, new.wallet, new.agent, coalesce(new.host, new.for_host), new.job, new.process_job, new.created_at,
        coalesce(new.settled_amount, new.amount), 1
    );
END;
-- A payment is counted anew when it becomes void, when less was taken than was signed, or when it leaves a host's cap.
CREATE TRIGGER recount_payment AFTER UPDATE OF state, settled_amount, for_host ON payments
WHEN old.state != 'void' AND (
    new.state = 'void' OR new.for_host IS NOT old.for_host
    OR coalesce(new.settled_amount, new.amount) != coalesce(old.settled_amount, old.amount)
) BEGIN
    INSERT INTO usage_changes VALUES (
        old.run, old.wallet, old.agent, coalesce(old.host, old.for_host), old.job, old.process_job, old.created_at,
        -coalesce(old.settled_amount, old.amount), -1
    );
    INSERT INTO usage_changes
        SELECT new.run, new.wallet, new.agent, coalesce(new.host, new.for_host), new.job, new.process_job, new.created_at,
            coalesce(new.settled_amount, new.amount), 1
        WHERE new.state != 'void';
END;
INSERT INTO usage_changes
    SELECT run, wallet, agent, host, NULL, NULL, min(created_at), sum(amount), count(*) FROM payments
    WHERE state != 'void' GROUP BY run, wallet, agent, host, created_at / 60000;

-- The payments that were charged and brought no answer.
CREATE INDEX payments_without_goods ON payments (wallet, created_at) WHERE state = 'settled' AND answer_id IS NULL;

ALTER TABLE agents ADD COLUMN frozen INTEGER NOT NULL DEFAULT 0;  -- 1 if the agent has a freeze of its own
ALTER TABLE approvals ADD COLUMN purpose TEXT;  -- why the agent wants the purchase, in its own words
ALTER TABLE payments ADD COLUMN latency_ms INTEGER;  -- from sending the payment to the seller's answer

-- What each seller was paid. A payment is counted once it is settled or unknown, so a purchase adds to these tables only
-- when its answer is saved. An agent's payment is counted twice: under its name, and under '', which counts everyone's.
CREATE TABLE seller_totals (
    agent      TEXT    NOT NULL,
    host       TEXT    NOT NULL,
    wallet     TEXT    NOT NULL,
    units      INTEGER NOT NULL,
    purchases  INTEGER NOT NULL,
    delivered  INTEGER NOT NULL,
    timed      INTEGER NOT NULL,  -- how many of the purchases have a latency
    total_ms   INTEGER NOT NULL,  -- the sum of those latencies
    last_at    INTEGER NOT NULL,
    last_units INTEGER NOT NULL,
    PRIMARY KEY (agent, host, wallet)
) WITHOUT ROWID;
CREATE TABLE seller_days (
    agent     TEXT    NOT NULL,
    host      TEXT    NOT NULL,
    starts_at INTEGER NOT NULL,
    wallet    TEXT    NOT NULL,
    units     INTEGER NOT NULL,
    purchases INTEGER NOT NULL,
    PRIMARY KEY (agent, host, starts_at, wallet)
) WITHOUT ROWID;

-- Like usage_changes, this view stands in for a procedure. `sign` is 1 to add a payment, and -1 to take it out.
CREATE VIEW seller_changes (agent, host, wallet, created_at, units, answer_id, latency_ms, sign)
    AS SELECT 0, 0, 0, 0, 0, 0, 0, 0 WHERE 0;
CREATE TRIGGER add_purchase INSTEAD OF INSERT ON seller_changes BEGIN
    INSERT INTO seller_days
        SELECT viewer, new.host, new.created_at / 86400000 * 86400000, new.wallet, new.sign * new.units, new.sign
        FROM (SELECT '' AS viewer UNION ALL SELECT new.agent) WHERE viewer IS NOT NULL
        ON CONFLICT (agent, host, starts_at, wallet) DO UPDATE SET
            units = seller_days.units + excluded.units, purchases = seller_days.purchases + excluded.purchases;
    INSERT INTO seller_totals
        SELECT viewer, new.host, new.wallet, new.sign * new.units, new.sign,
            CASE WHEN new.answer_id IS NULL THEN 0 ELSE new.sign END,
            CASE WHEN new.latency_ms IS NULL THEN 0 ELSE new.sign END,
            new.sign * coalesce(new.latency_ms, 0), new.created_at, new.units
        FROM (SELECT '' AS viewer UNION ALL SELECT new.agent) WHERE viewer IS NOT NULL
        ON CONFLICT (agent, host, wallet) DO UPDATE SET
            units = seller_totals.units + excluded.units, purchases = seller_totals.purchases + excluded.purchases,
            delivered = seller_totals.delivered + excluded.delivered,
            timed = seller_totals.timed + excluded.timed, total_ms = seller_totals.total_ms + excluded.total_ms,
            last_at = max(seller_totals.last_at, excluded.last_at),
            last_units = CASE WHEN excluded.last_at < seller_totals.last_at
                THEN seller_totals.last_units ELSE excluded.last_units END;
END;
CREATE TRIGGER count_purchase AFTER INSERT ON payments
WHEN new.host IS NOT NULL AND new.state IN ('settled', 'unknown') BEGIN
    INSERT INTO seller_changes
        SELECT new.agent, new.host, new.wallet, new.created_at, coalesce(new.settled_amount, new.amount),
            new.answer_id, new.latency_ms, 1;
END;
CREATE TRIGGER recount_purchase AFTER UPDATE OF state, settled_amount, answer_id, latency_ms ON payments
WHEN new.host IS NOT NULL AND (old.state IN ('settled', 'unknown') OR new.state IN ('settled', 'unknown')) BEGIN
    INSERT INTO seller_changes
        SELECT old.agent, old.host, old.wallet, old.created_at, coalesce(old.settled_amount, old.amount),
            old.answer_id, old.latency_ms, -1
        WHERE old.state IN ('settled', 'unknown');
    INSERT INTO seller_changes
        SELECT new.agent, new.host, new.wallet, new.created_at, coalesce(new.settled_amount, new.amount),
            new.answer_id, new.latency_ms, 1
        WHERE new.state IN ('settled', 'unknown');
END;
CREATE VIEW old_purchases AS
    SELECT CASE WHEN own = 1 THEN agent ELSE '' END AS viewer, id, host, wallet, created_at, amount, answer_id
    FROM payments, (SELECT 0 AS own UNION ALL SELECT 1) AS viewers
    WHERE host IS NOT NULL AND state IN ('settled', 'unknown') AND (own = 0 OR agent IS NOT NULL);
INSERT INTO seller_days
    SELECT viewer, host, created_at / 86400000 * 86400000, wallet, sum(amount), count(*) FROM old_purchases
    GROUP BY 1, 2, 3, 4;
INSERT INTO seller_totals
    SELECT viewer, host, wallet, sum(amount), count(*), count(answer_id), 0, 0, max(created_at), max(last_units)
    FROM (
        SELECT *, first_value(amount) OVER (PARTITION BY viewer, host, wallet ORDER BY created_at DESC, id DESC)
            AS last_units
        FROM old_purchases
    ) AS purchases
    GROUP BY 1, 2, 3;
DROP VIEW old_purchases;

-- Each alert, once for each listener: see store/outbox.py.
CREATE TABLE alerts (
    topic      TEXT    NOT NULL,
    listener   TEXT    NOT NULL,  -- a digest of its URL
    created_at INTEGER NOT NULL,
    tries      INTEGER NOT NULL,
    title      TEXT    NOT NULL,
    body       TEXT    NOT NULL,
    due_at     INTEGER,           -- when a process may next try to send it; NULL once it has been sent
    PRIMARY KEY (topic, listener, created_at)
);
CREATE INDEX alerts_unsent ON alerts (listener, created_at) WHERE due_at IS NOT NULL;
CREATE INDEX alerts_by_time ON alerts (created_at);
CREATE INDEX audit_freezes ON audit (created_at) WHERE action IN ('frozen', 'agent_frozen');
