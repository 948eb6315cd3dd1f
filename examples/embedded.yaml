# An order service in one file, with no server. Each order is stored, announced and invoiced once, whatever crashes and
# however often its client repeats the request. `make demo` runs this file.
#
#   build/txflow run examples/embedded.yaml
#   curl -H 'Idempotency-Key: 1' -d '{"id": 1, "customer": "ann", "amount": 25}' http://127.0.0.1:8080/orders
#   build/txflow tail examples/embedded.yaml shop invoices

listen: ${LISTEN:-127.0.0.1:8080}

resources:
  shop:
    type: sqlite
    path: ${SHOP_DB:-shop.db}
    schema: |
      -- Nothing here is unique, so an order taken or billed twice would show.
      CREATE TABLE IF NOT EXISTS orders (id bigint NOT NULL, customer text NOT NULL, amount numeric NOT NULL);
      CREATE TABLE IF NOT EXISTS invoices (order_id bigint NOT NULL, customer text NOT NULL, amount numeric NOT NULL);

flows:
  place-order:
    input:
      http: POST /orders
    steps:
      - dedupe: headers["idempotency-key"]
        on_repeat:
          - reply: 200
      - sql: INSERT INTO orders (id, customer, amount) VALUES (:body.id, :body.customer, :body.amount)
      - send: billing   # A queue has one reader, so each department gets its own.
        key: body.customer
      - send: shipping
        key: body.customer
      - reply: 201

  billing:
    input:
      receive: billing
    steps:
      - sql: INSERT INTO invoices (order_id, customer, amount) VALUES (:body.id, :body.customer, :body.amount)
      - send: invoices
