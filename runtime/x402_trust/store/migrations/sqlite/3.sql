-- Format 3.

-- answer_status is now also set for a reply that brought no goods. A paid redirect counts as delivered.
UPDATE payments SET undelivered = 0 WHERE undelivered = 1 AND state != 'void' AND answer_id IS NOT NULL;
DROP INDEX payments_delivered;
CREATE INDEX payments_delivered ON payments (subject, created_at) WHERE host IS NOT NULL AND answer_id IS NOT NULL;

ALTER TABLE approvals ADD COLUMN request_key TEXT;  -- the request that a `once` is for; NULL from format 2
ALTER TABLE approvals ADD COLUMN fields TEXT;       -- JSON: the names of that request's query and body fields
ALTER TABLE approvals ADD COLUMN payee_varies INTEGER NOT NULL DEFAULT 0;  -- 1 if it covers any payee
ALTER TABLE approvals ADD COLUMN abandoned INTEGER NOT NULL DEFAULT 0;     -- 1 if a call gave up waiting for a form

-- The report behind the newest denial of each URL. `endpoint` is the one spelling that all spellings of it share.
CREATE TABLE denials (
    endpoint      TEXT    NOT NULL,
    resource      TEXT    NOT NULL,
    report_sha256 TEXT    NOT NULL,
    PRIMARY KEY (endpoint, resource)
);
INSERT INTO denials
    SELECT rtrim(endpoint, '/'), endpoint, report_sha256 FROM decisions
    WHERE id IN (SELECT max(id) FROM decisions WHERE outcome = 'deny' AND report_sha256 IS NOT NULL GROUP BY endpoint);
