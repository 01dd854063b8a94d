-- Format 3.

-- answer_status is now also set for a reply that brought no goods. A paid redirect counts as delivered.
UPDATE payments SET undelivered = 0 WHERE undelivered = 1 AND state != 'void' AND answer_id IS NOT NULL;
DROP INDEX payments_delivered;
CREATE INDEX payments_delivered ON payments (subject, created_at) WHERE host IS NOT NULL AND answer_id IS NOT NULL;

ALTER TABLE approvals ADD COLUMN request_key TEXT;  -- the request that a `once` is for; NULL from format 2
ALTER TABLE approvals ADD COLUMN fields TEXT;       -- JSON: the names of that request's query and body fields
ALTER TABLE approvals ADD COLUMN payee_varies INTEGER NOT NULL DEFAULT 0;  -- 1 if it covers any payee

-- The report behind the newest denial of each URL. `endpoint` is the one spelling that all spellings of it share.
CREATE TABLE denials (
    endpoint      TEXT    NOT NULL,
    resource      TEXT    NOT NULL,
    report_sha256 TEXT    NOT NULL,
    PRIMARY KEY (endpoint, resource)
);
INSERT INTO denials
    SELECT lower(rtrim(endpoint, '/')), endpoint, report_sha256 FROM decisions
    WHERE id IN (SELECT max(id) FROM decisions WHERE outcome = 'deny' AND report_sha256 IS NOT NULL GROUP BY endpoint);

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
    wallet    TEXT    NOT NULL,  -- empty for a process, which may pay from several wallets
    name      TEXT    NOT NULL,  -- the wallet, the agent, the host or the process
    starts_at INTEGER NOT NULL,
    units     INTEGER NOT NULL,
    calls     INTEGER NOT NULL,
    PRIMARY KEY (scope, span, wallet, name, starts_at)
) WITHOUT ROWID;

-- SQLite has no procedures, so this empty view stands in for one: a row that is inserted here is added to `usage`.
CREATE VIEW usage_changes (run, wallet, agent, host, created_at, units, calls) AS SELECT 0, 0, 0, 0, 0, 0, 0 WHERE 0;
CREATE TRIGGER add_usage INSTEAD OF INSERT ON usage_changes BEGIN
    INSERT INTO usage
        SELECT scope, span, wallet, name, new.created_at - new.created_at % span, new.units, new.calls
        FROM (
            SELECT 'wallet' AS scope, new.wallet AS wallet, new.wallet AS name
            UNION ALL SELECT 'agent', new.wallet, new.agent
            UNION ALL SELECT 'host', new.wallet, new.host
            UNION ALL SELECT 'process', '', new.run
            UNION ALL SELECT 'agent_in_process', '', new.run || ' ' || new.agent
        ), (SELECT 60000 AS span UNION ALL SELECT 86400000)
        WHERE name IS NOT NULL
        ON CONFLICT (scope, span, wallet, name, starts_at)
        DO UPDATE SET units = units + excluded.units, calls = calls + excluded.calls;
END;
CREATE TRIGGER count_payment AFTER INSERT ON payments WHEN new.state != 'void' BEGIN
    INSERT INTO usage_changes VALUES (new.run, new.wallet, new.agent, new.host, new.created_at, new.amount, 1);
END;
CREATE TRIGGER release_payment AFTER UPDATE OF state ON payments WHEN new.state = 'void' AND old.state != 'void' BEGIN
    INSERT INTO usage_changes VALUES (old.run, old.wallet, old.agent, old.host, old.created_at, -old.amount, -1);
END;
INSERT INTO usage_changes
    SELECT run, wallet, agent, host, min(created_at), sum(amount), count(*) FROM payments WHERE state != 'void'
    GROUP BY run, wallet, agent, host, created_at / 60000;

-- The payments that were charged and brought no answer.
CREATE INDEX payments_without_goods ON payments (wallet, created_at) WHERE state = 'settled' AND answer_id IS NULL;
