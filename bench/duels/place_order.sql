-- For pgbench: the rows that flows/place-order.yaml writes.
\set n :n + 1
\set id :n * :clients + :client_id
\set customer :id % 5000
\set amount :id % 997 + 1
BEGIN;
INSERT INTO orders (id, customer, amount, note) VALUES (:id, 'c' || :customer, :amount, :note);
INSERT INTO outbox (id, aggregatetype, aggregateid, type, payload) VALUES (gen_random_uuid(), 'order', 'c' || :customer,
    'placed', ('{"id":' || :id || ',"customer":"c' || :customer || '","amount":' || :amount || ',' || :rest || '}')::jsonb);
COMMIT;
