-- For pgbench: an order and its outbox row.
\set n :n + 1
\set id :n * :clients + :client_id
\set customer :id % (:clients * 300)
BEGIN;
INSERT INTO orders VALUES (:id, 'c' || :customer, :id % 997::bigint, 'leave it with the neighbour');
INSERT INTO outbox VALUES (gen_random_uuid(), 'order', 'c' || :customer, 'placed', ('{"id": ' || :id || ', "customer": "c'
    || :customer || '", "amount": 25, "currency": "EUR", "status": "placed", "reference": "5f1c9a7e03b2d846", '
    '"items": [{"sku": "A-31415", "quantity": 2}, {"sku": "B-27182", "quantity": 1}], "note": "ring twice"}')::jsonb);
COMMIT;
