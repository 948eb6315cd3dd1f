-- Places ten orders as an application would: each with its event, in one transaction.
WITH placed AS (
    INSERT INTO orders (id, customer, amount)
    SELECT (SELECT coalesce(max(id), 0) FROM orders) + n, 'customer-' || n, n * 2.50 FROM generate_series(1, 10) n
    RETURNING *
)
INSERT INTO outbox (id, aggregatetype, aggregateid, type, payload)
SELECT gen_random_uuid(), 'order', id, 'OrderPlaced', to_jsonb(placed) FROM placed;
