resources:
  shop:
    type: postgres
    url: ${DATABASE_URL}
    schema: |
      CREATE TABLE IF NOT EXISTS orders (id bigint PRIMARY KEY, amount numeric NOT NULL CHECK (amount > 0));
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}
    create_topics: true
