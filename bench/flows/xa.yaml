resources:
  bus:
    type: kafka
    brokers: ${KAFKA}
  shop:
    type: postgres
    url: ${SHOP_URL}
  ledger:
    type: postgres
    url: ${LEDGER_URL}

flows:
  xa:
    id: ${RUN}
    input:
      receive: ${SOURCE}
      group: ${RUN}
    steps:
      - sql: INSERT INTO orders (id, customer, amount, note) VALUES (:body.id, :body.customer, :body.amount, :body.note)
        resource: shop
      - sql: INSERT INTO orders (id, customer, amount, note) VALUES (:body.id, :body.customer, :body.amount, :body.note)
        resource: ledger
