resources:
  shop:
    type: postgres
    url: ${DATABASE_URL}
    schema: |
      CREATE TABLE IF NOT EXISTS members (name text PRIMARY KEY);
      CREATE TABLE IF NOT EXISTS outbox (
        id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text, type text NOT NULL, payload jsonb);
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}
    create_topics: true

flows:
  relay-members:
    input:
      outbox: outbox
    steps:
      - send: members-joined
