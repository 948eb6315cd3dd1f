resources:
  bus:
    type: kafka
    brokers: ${KAFKA}
  shop:
    type: odbc
    connection: ${MARIADB}

flows:
  mariadb:
    id: ${RUN}
    input:
      receive: ${SOURCE}
      group: ${RUN}
    steps:
      - sql: INSERT INTO orders (id, customer, amount, note) VALUES (:body.id, :body.customer, :body.amount, :body.note)
