resources:
  shop:
    type: postgres
    url: ${DATABASE_URL}
    schema: |
      CREATE TABLE IF NOT EXISTS invoices (order_id bigint NOT NULL, amount numeric NOT NULL CHECK (amount > 0));
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}
    create_topics: true

flows:
  bill-orders:
    input:
      receive: orders-to-bill
    retry: {attempts: 3}
    steps:
      - call: bill
