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

CREATE TABLE batches (request_key TEXT PRIMARY KEY, batch TEXT NOT NULL, created_at BIGINT NOT NULL);
INSERT INTO batches
    SELECT request_key, min(batch), max(created_at) FROM payments
    WHERE batch IS NOT NULL AND tool = 'x402_trust_bulk' GROUP BY request_key;
DROP INDEX payments_with_batch;

ALTER TABLE payments RENAME COLUMN chain_id TO network;
ALTER TABLE approvals RENAME COLUMN chain_id TO network;
ALTER TABLE payments RENAME COLUMN batch TO for_host;
ALTER TABLE payments ADD COLUMN method TEXT NOT NULL DEFAULT 'eip3009';
ALTER TABLE payments ADD COLUMN payer TEXT;
ALTER TABLE payments ADD COLUMN settled_amount BIGINT;
ALTER TABLE payments ALTER COLUMN network TYPE TEXT;
ALTER TABLE approvals ALTER COLUMN network TYPE TEXT;
UPDATE payments
    SET network = 'eip155:' || network, for_host = NULL, settled_amount = CASE WHEN state = 'settled' THEN amount END;
UPDATE approvals SET network = 'eip155:' || network;
ALTER TABLE payments ADD COLUMN by_usage INTEGER;
ALTER TABLE payments ADD COLUMN extra TEXT;
ALTER TABLE approvals ADD COLUMN by_usage INTEGER NOT NULL DEFAULT 0;
CREATE INDEX payments_for_host ON payments (for_host, subject) WHERE for_host IS NOT NULL;
CREATE INDEX approvals_pending ON approvals (expires_at) WHERE status = 'pending';

CREATE TABLE turns (name TEXT PRIMARY KEY, queue TEXT NOT NULL, place BIGINT NOT NULL, renewed_at BIGINT NOT NULL);

CREATE TABLE holds (
    wallet     TEXT    NOT NULL,
    purchase   TEXT    NOT NULL,
    run        TEXT    NOT NULL,
    agent      TEXT,
    host       TEXT,
    job        TEXT,
    process_job TEXT,
    units      BIGINT NOT NULL,
    host_units BIGINT NOT NULL,
    calls      BIGINT NOT NULL,
    price      BIGINT NOT NULL,
    network    TEXT    NOT NULL,
    report_network TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (wallet, purchase)
);

CREATE TABLE unconfirmed_terms (
    api_base TEXT NOT NULL, resource TEXT NOT NULL, difference TEXT NOT NULL, noted_at BIGINT NOT NULL
);
CREATE INDEX unconfirmed_terms_by_resource ON unconfirmed_terms (resource, noted_at);
DELETE FROM scored_urls WHERE url LIKE '%#%';

CREATE TABLE body_pieces (
    body_id TEXT NOT NULL, number BIGINT NOT NULL, content BYTEA NOT NULL, PRIMARY KEY (body_id, number)
);
-- Large answers are mostly media, which PostgreSQL would try to compress in vain.
ALTER TABLE body_pieces ALTER COLUMN content SET STORAGE EXTERNAL;
ALTER TABLE answers ADD COLUMN body_id TEXT;
CREATE INDEX answers_in_pieces ON answers (body_id) WHERE body_id IS NOT NULL;
CREATE TABLE discarded_bodies (body_id TEXT PRIMARY KEY);
CREATE FUNCTION discard_body() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO discarded_bodies VALUES (old.body_id) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER discard_body AFTER DELETE ON answers
    FOR EACH ROW WHEN (old.body_id IS NOT NULL) EXECUTE FUNCTION discard_body();
CREATE FUNCTION recount_answer() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE answer_totals SET bytes = bytes + new.size - old.size;
    RETURN NULL;
END $$;
CREATE TRIGGER recount_answer AFTER UPDATE OF size ON answers FOR EACH ROW EXECUTE FUNCTION recount_answer();
ALTER TABLE answers ADD COLUMN complete INTEGER NOT NULL DEFAULT 1;
ALTER TABLE payments ADD COLUMN partial_id BIGINT;

ALTER TABLE answers ADD COLUMN unread INTEGER NOT NULL DEFAULT 0;
UPDATE answers SET unread = 1 WHERE id IN (SELECT answer_id FROM payments WHERE closed = 0);
CREATE INDEX answers_unread ON answers (agent) WHERE unread != 0;
CREATE FUNCTION hand_over_answer() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE answers SET unread = 1 - new.closed WHERE id IN (new.answer_id, new.partial_id) AND unread = new.closed;
    RETURN NULL;
END $$;
CREATE TRIGGER hand_over_answer AFTER UPDATE OF closed ON payments FOR EACH ROW EXECUTE FUNCTION hand_over_answer();

ALTER TABLE payments ADD COLUMN route_key TEXT;
CREATE INDEX payments_by_route ON payments (route_key) WHERE route_key IS NOT NULL;
ALTER TABLE payments ADD COLUMN claim TEXT;
ALTER TABLE payments ADD COLUMN claimed_at BIGINT;

CREATE TABLE seller_jobs (
    url_key TEXT PRIMARY KEY, payment_id BIGINT NOT NULL, sealed TEXT NOT NULL, created_at BIGINT NOT NULL
);
CREATE INDEX seller_jobs_by_time ON seller_jobs (created_at);

ALTER TABLE budgets ALTER daily DROP NOT NULL, ADD hourly BIGINT, ADD monthly BIGINT;
ALTER TABLE agents ALTER daily DROP NOT NULL, ADD hourly BIGINT, ADD monthly BIGINT, ADD sellers TEXT,
    ADD expires_at BIGINT, ADD old_token_sha256 TEXT, ADD old_token_until BIGINT;

CREATE TABLE job_budgets (
    job TEXT PRIMARY KEY, agent TEXT, name TEXT NOT NULL, max_units BIGINT NOT NULL, created_at BIGINT NOT NULL
);
CREATE INDEX job_budgets_by_time ON job_budgets (created_at);
ALTER TABLE payments ADD job TEXT, ADD process_job TEXT;

CREATE TABLE operators (
    name TEXT PRIMARY KEY, role TEXT NOT NULL, token_sha256 TEXT NOT NULL UNIQUE, created_at BIGINT NOT NULL
);

-- For the console's filters, and its page of one question.
CREATE INDEX payments_by_agent ON payments (wallet, coalesce(agent, ''), created_at);
CREATE INDEX payments_by_host ON payments (wallet, host, created_at) WHERE host IS NOT NULL;
CREATE INDEX payments_void ON payments (wallet, created_at) WHERE state = 'void';
CREATE INDEX decisions_by_approval ON decisions (approval_id) WHERE approval_id IS NOT NULL;

CREATE TABLE audit (
    id BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, created_at BIGINT NOT NULL, actor TEXT NOT NULL,
    action TEXT NOT NULL, subject TEXT NOT NULL, before_json TEXT NOT NULL, after_json TEXT NOT NULL
);

ALTER TABLE payments ADD COLUMN trial INTEGER;
CREATE INDEX payments_trials_by_host ON payments (host) WHERE trial = 1 AND state != 'void';
CREATE INDEX payments_trials_by_time ON payments (created_at) WHERE trial = 1 AND state != 'void';
ALTER TABLE approvals ADD COLUMN allowed_host TEXT;
CREATE INDEX approvals_allowed ON approvals (allowed_host, expires_at) WHERE allowed_host IS NOT NULL;

CREATE TABLE withdrawals (
    id BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, created_at BIGINT NOT NULL,
    request_key TEXT NOT NULL UNIQUE, actor TEXT NOT NULL, wallet TEXT NOT NULL, network TEXT NOT NULL,
    pay_to TEXT NOT NULL, amount BIGINT NOT NULL, nonce TEXT NOT NULL, valid_before BIGINT NOT NULL,
    signature TEXT NOT NULL, first_block BIGINT NOT NULL, state TEXT NOT NULL, closed INTEGER NOT NULL, tx_hash TEXT,
    problem TEXT, sending_until BIGINT NOT NULL DEFAULT 0, resolved_at BIGINT
);
CREATE INDEX withdrawals_by_expiry ON withdrawals (wallet, valid_before);
CREATE INDEX payments_by_nonce ON payments (nonce);

DROP TABLE run_totals, minute_totals;
CREATE TABLE usage (
    scope TEXT, span BIGINT, wallet TEXT, name TEXT, starts_at BIGINT, units BIGINT NOT NULL, calls BIGINT NOT NULL,
    PRIMARY KEY (scope, span, wallet, name, starts_at)
);

-- The keys of the rows of `usage` that count one payment.
CREATE FUNCTION usage_rows(run TEXT, payer TEXT, agent TEXT, host TEXT, job TEXT, process_job TEXT, created_at BIGINT)
RETURNS TABLE (scope TEXT, span BIGINT, wallet TEXT, name TEXT, starts_at BIGINT) LANGUAGE sql IMMUTABLE AS $$
    SELECT scope, span, wallet, name, created_at / span * span
    FROM (
        VALUES ('wallet', payer, payer), ('agent', payer, agent), ('host', payer, host), ('process', '', run),
            ('agent_in_process', '', run || ' ' || agent), ('job', '', job), ('job', '', process_job)
    ) AS scopes (scope, wallet, name), (VALUES (60000::BIGINT), (86400000)) AS spans (span)
    WHERE name IS NOT NULL
$$;
CREATE FUNCTION add_usage(paid payments, sign INTEGER) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO usage
        SELECT *, sign * coalesce(paid.settled_amount, paid.amount), sign
        FROM usage_rows(
            paid.run, paid.wallet, paid.agent, coalesce(paid.host, paid.for_host), paid.job, paid.process_job,
            paid.created_at
        )
        ON CONFLICT (scope, span, wallet, name, starts_at)
        DO UPDATE SET units = usage.units + excluded.units, calls = usage.calls + excluded.calls;
END $$;
CREATE OR REPLACE FUNCTION count_payment() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' THEN PERFORM add_usage(old, -1); END IF;
    IF new.state != 'void' THEN PERFORM add_usage(new, 1); END IF;
    RETURN NULL;
END $$;
DROP TRIGGER release_payment ON payments;
CREATE TRIGGER recount_payment AFTER UPDATE OF state, settled_amount, for_host ON payments FOR EACH ROW
    WHEN (old.state != 'void' AND (
        new.state = 'void' OR new.for_host IS DISTINCT FROM old.for_host
        OR coalesce(new.settled_amount, new.amount) != coalesce(old.settled_amount, old.amount)
    )) EXECUTE FUNCTION count_payment();
INSERT INTO usage
    SELECT counted.*, sum(units), sum(calls)
    FROM (
        SELECT run, wallet, agent, host, min(created_at) AS created_at, sum(amount) AS units, count(*) AS calls
        FROM payments WHERE state != 'void' GROUP BY run, wallet, agent, host, created_at / 60000
    ) AS paid, usage_rows(paid.run, paid.wallet, paid.agent, paid.host, NULL, NULL, paid.created_at) AS counted
    GROUP BY 1, 2, 3, 4, 5;

CREATE INDEX payments_without_goods ON payments (wallet, created_at) WHERE state = 'settled' AND answer_id IS NULL;

ALTER TABLE agents ADD COLUMN frozen INTEGER NOT NULL DEFAULT 0;
ALTER TABLE approvals ADD COLUMN purpose TEXT;
ALTER TABLE payments ADD COLUMN latency_ms BIGINT;

CREATE TABLE seller_totals (
    agent TEXT, host TEXT, wallet TEXT, units BIGINT NOT NULL, purchases BIGINT NOT NULL, delivered BIGINT NOT NULL,
    timed BIGINT NOT NULL, total_ms BIGINT NOT NULL, last_at BIGINT NOT NULL, last_units BIGINT NOT NULL,
    PRIMARY KEY (agent, host, wallet)
);
CREATE TABLE seller_days (
    agent TEXT, host TEXT, starts_at BIGINT, wallet TEXT, units BIGINT NOT NULL, purchases BIGINT NOT NULL,
    PRIMARY KEY (agent, host, starts_at, wallet)
);
CREATE FUNCTION add_purchase(paid payments, sign INTEGER) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    price BIGINT := coalesce(paid.settled_amount, paid.amount);
BEGIN
    INSERT INTO seller_days
        SELECT viewer, paid.host, paid.created_at / 86400000 * 86400000, paid.wallet, sign * price, sign
        FROM unnest(ARRAY['', paid.agent]) AS viewer WHERE viewer IS NOT NULL
        ON CONFLICT (agent, host, starts_at, wallet) DO UPDATE SET
            units = seller_days.units + excluded.units, purchases = seller_days.purchases + excluded.purchases;
    INSERT INTO seller_totals
        SELECT viewer, paid.host, paid.wallet, sign * price, sign,
            CASE WHEN paid.answer_id IS NULL THEN 0 ELSE sign END,
            CASE WHEN paid.latency_ms IS NULL THEN 0 ELSE sign END,
            sign * coalesce(paid.latency_ms, 0), paid.created_at, price
        FROM unnest(ARRAY['', paid.agent]) AS viewer WHERE viewer IS NOT NULL
        ON CONFLICT (agent, host, wallet) DO UPDATE SET
            units = seller_totals.units + excluded.units, purchases = seller_totals.purchases + excluded.purchases,
            delivered = seller_totals.delivered + excluded.delivered,
            timed = seller_totals.timed + excluded.timed, total_ms = seller_totals.total_ms + excluded.total_ms,
            last_at = greatest(seller_totals.last_at, excluded.last_at),
            last_units = CASE WHEN excluded.last_at < seller_totals.last_at
                THEN seller_totals.last_units ELSE excluded.last_units END;
END $$;
CREATE FUNCTION count_purchase() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' AND old.state IN ('settled', 'unknown') THEN PERFORM add_purchase(old, -1); END IF;
    IF new.state IN ('settled', 'unknown') THEN PERFORM add_purchase(new, 1); END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER count_purchase AFTER INSERT ON payments FOR EACH ROW
    WHEN (new.host IS NOT NULL AND new.state IN ('settled', 'unknown')) EXECUTE FUNCTION count_purchase();
CREATE TRIGGER recount_purchase AFTER UPDATE OF state, settled_amount, answer_id, latency_ms ON payments FOR EACH ROW
    WHEN (new.host IS NOT NULL AND (old.state IN ('settled', 'unknown') OR new.state IN ('settled', 'unknown')))
    EXECUTE FUNCTION count_purchase();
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

CREATE TABLE alerts (
    topic TEXT, listener TEXT, created_at BIGINT, tries BIGINT NOT NULL, title TEXT NOT NULL, body TEXT NOT NULL,
    due_at BIGINT, PRIMARY KEY (topic, listener, created_at)
);
CREATE INDEX alerts_unsent ON alerts (listener, created_at) WHERE due_at IS NOT NULL;
CREATE INDEX alerts_by_time ON alerts (created_at);
CREATE INDEX audit_freezes ON audit (created_at) WHERE action IN ('frozen', 'agent_frozen');
