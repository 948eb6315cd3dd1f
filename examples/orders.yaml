# An application writes each order and its outbox row in one transaction. txflow publishes the row, then invoices the
# order and announces the invoice: once each and in order, whatever crashes. `make demo-kafka` runs this file.
#
#   SHOP_URL=postgresql://localhost/shop build/txflow run examples/orders.yaml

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
      CREATE TABLE IF NOT EXISTS outbox (
        id            uuid PRIMARY KEY,
        aggregatetype text NOT NULL,
        aggregateid   text NOT NULL,
        type          text NOT NULL,
        payload       jsonb
      );
      -- Nothing here is unique but the number, so an order billed twice would show.
      CREATE TABLE IF NOT EXISTS invoices (
        number   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        order_id bigint NOT NULL,
        amount   numeric NOT NULL
      );
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}
    create_topics: {partitions: 4}

flows:
  relay:
    input:
      outbox: outbox
    steps:
      - send: outbox.event.{{ meta.aggregatetype }}

  billing:
    input:
      receive: outbox.event.order
    retry: {attempts: 3, backoff: 10ms}
    steps:
      - dedupe: headers.id
      - if: body.amount <= 0
        then:
          - throw: amount must be positive
      - sql: INSERT INTO invoices (order_id, amount) VALUES (:body.id, :body.amount)
      - send: invoices
