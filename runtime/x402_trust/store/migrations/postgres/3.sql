-- Format 3. sqlite/3.sql says what each change means.

UPDATE payments SET undelivered = 0 WHERE undelivered = 1 AND state != 'void' AND answer_id IS NOT NULL;
DROP INDEX payments_delivered;
CREATE INDEX payments_delivered ON payments (subject, created_at) WHERE host IS NOT NULL AND answer_id IS NOT NULL;

ALTER TABLE approvals ADD COLUMN request_key TEXT;
ALTER TABLE approvals ADD COLUMN fields TEXT;
ALTER TABLE approvals ADD COLUMN payee_varies INTEGER NOT NULL DEFAULT 0;
ALTER TABLE approvals ADD COLUMN abandoned INTEGER NOT NULL DEFAULT 0;

CREATE TABLE denials (
    endpoint      TEXT    NOT NULL,
    resource      TEXT    NOT NULL,
    report_sha256 TEXT    NOT NULL,
    PRIMARY KEY (endpoint, resource)
);
INSERT INTO denials
    SELECT rtrim(endpoint, '/'), endpoint, report_sha256 FROM decisions
    WHERE id IN (SELECT max(id) FROM decisions WHERE outcome = 'deny' AND report_sha256 IS NOT NULL GROUP BY endpoint);
