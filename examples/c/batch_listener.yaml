resources:
  shop:
    type: postgres
    url: ${DATABASE_URL}
    schema: |
      CREATE TABLE IF NOT EXISTS sensors (name text PRIMARY KEY);
      CREATE TABLE IF NOT EXISTS readings (sensor text NOT NULL REFERENCES sensors, degrees numeric NOT NULL);
      CREATE TABLE IF NOT EXISTS rejects (reading bytea, reason text NOT NULL);
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}
    create_topics: true

flows:
  store-readings:
    input:
      receive: sensor-readings
    steps:
      - call: store
