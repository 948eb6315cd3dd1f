# An order service. The row and its event commit together, and the reply follows the commit. A client that got no
# answer sends the same Idempotency-Key again. While Kafka is down orders are still taken, and their events wait.
#
#   SHOP_URL=postgresql://localhost/shop build/txflow run examples/order-service.yaml
#   curl -i localhost:8080/orders -H 'Idempotency-Key: first' -d '{"id": 1, "customer": "Ada", "amount": 19.90}'
#   curl localhost:8080/orders/1

listen: ${LISTEN:-127.0.0.1:8080}

resources:
  shop:
    type: postgres
    url: ${SHOP_URL}
    schema: |
      CREATE TABLE IF NOT EXISTS orders (
        id       bigint PRIMARY KEY,
        customer text NOT NULL,
        amount   numeric NOT NULL
      );
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}
    create_topics: {partitions: 4}

flows:
  place-order:
    input:
      http: POST /orders
    steps:
      - dedupe: headers['Idempotency-Key']
        on_repeat:
          - reply: 200
      - if: type(body.amount) ~= 'number' or body.amount <= 0
        then:
          - throw: amount must be a positive number
            status: 422
      - sql: INSERT INTO orders (id, customer, amount) VALUES (:body.id, :body.customer, :body.amount)
      - send: orders-placed
        key: body.id
      - reply: 201
        headers:
          Location: "'/orders/' .. body.id"

  show-order:
    input:
      http: GET /orders/{id}
    steps:
      - sql: SELECT id, customer, amount FROM orders WHERE id = :meta.params.id
        into: vars.order
      - if: vars.order
        then:
          - reply: 200
            value: vars.order
        else:
          - reply: 404
