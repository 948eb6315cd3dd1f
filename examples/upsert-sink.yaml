# Keeps a table equal to a compacted topic: the latest record of each key is its row, and a tombstone deletes the row.
# The offsets commit with the rows, so a crash can never bring back an older value.
#
#   SHOP_URL=postgresql://localhost/shop build/txflow run examples/upsert-sink.yaml

resources:
  shop:
    type: postgres
    url: ${SHOP_URL}
    schema: CREATE TABLE IF NOT EXISTS customers (id text PRIMARY KEY, name text NOT NULL, email text)
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}

flows:
  customers:
    input:
      receive: ${TOPIC:-customers}
    steps:
      - if: raw == nil
        then:
          - sql: DELETE FROM customers WHERE id = :key
        else:
          - sql: |
              INSERT INTO customers (id, name, email) VALUES (:key, :body.name, :body.email?)
              ON CONFLICT (id) DO UPDATE SET name = excluded.name, email = excluded.email
