-- Format 3. sqlite/3.sql says what each change means.

UPDATE payments SET undelivered = 0 WHERE undelivered = 1 AND state != 'void' AND answer_id IS NOT NULL;
DROP INDEX payments_delivered;
CREATE INDEX payments_delivered ON payments (subject, created_at) WHERE host IS NOT NULL AND answer_id IS NOT NULL;

ALTER TABLE approvals ADD COLUMN request_key TEXT;
ALTER TABLE approvals ADD COLUMN fields TEXT;
ALTER TABLE approvals ADD COLUMN payee_varies INTEGER NOT NULL DEFAULT 0;

CREATE TABLE denials (
    endpoint      TEXT    NOT NULL,
    resource      TEXT    NOT NULL,
    report_sha256 TEXT    NOT NULL,
    PRIMARY KEY (endpoint, resource)
);
INSERT INTO denials
    SELECT lower(rtrim(endpoint, '/')), endpoint, report_sha256 FROM decisions
    WHERE id IN (SELECT max(id) FROM decisions WHERE outcome = 'deny' AND report_sha256 IS NOT NULL GROUP BY endpoint);

DROP TABLE run_totals, minute_totals;
CREATE TABLE usage (
    scope TEXT, span BIGINT, wallet TEXT, name TEXT, starts_at BIGINT, units BIGINT NOT NULL, calls BIGINT NOT NULL,
    PRIMARY KEY (scope, span, wallet, name, starts_at)
);

-- The keys of the rows of `usage` that count one payment.
CREATE FUNCTION usage_rows(run TEXT, payer TEXT, agent TEXT, host TEXT, created_at BIGINT)
RETURNS TABLE (scope TEXT, span BIGINT, wallet TEXT, name TEXT, starts_at BIGINT) LANGUAGE sql IMMUTABLE AS $$
    SELECT scope, span, wallet, name, created_at / span * span
    FROM (
        VALUES ('wallet', payer, payer), ('agent', payer, agent), ('host', payer, host), ('process', '', run),
            ('agent_in_process', '', run || ' ' || agent)
    ) AS scopes (scope, wallet, name), (VALUES (60000::BIGINT), (86400000)) AS spans (span)
    WHERE name IS NOT NULL
$$;
CREATE OR REPLACE FUNCTION count_payment() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    sign INTEGER := CASE WHEN new.state = 'void' THEN -1 ELSE 1 END;
BEGIN
    INSERT INTO usage
        SELECT *, sign * new.amount, sign FROM usage_rows(new.run, new.wallet, new.agent, new.host, new.created_at)
        ON CONFLICT (scope, span, wallet, name, starts_at)
        DO UPDATE SET units = usage.units + excluded.units, calls = usage.calls + excluded.calls;
    RETURN NULL;
END $$;
INSERT INTO usage
    SELECT counted.*, sum(units), sum(calls)
    FROM (
        SELECT run, wallet, agent, host, min(created_at) AS created_at, sum(amount) AS units, count(*) AS calls
        FROM payments WHERE state != 'void' GROUP BY run, wallet, agent, host, created_at / 60000
    ) AS paid, usage_rows(paid.run, paid.wallet, paid.agent, paid.host, paid.created_at) AS counted
    GROUP BY 1, 2, 3, 4, 5;

CREATE INDEX payments_without_goods ON payments (wallet, created_at) WHERE state = 'settled' AND answer_id IS NULL;
