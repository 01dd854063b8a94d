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
