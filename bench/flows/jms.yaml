resources:
  mq:
    type: amqp
    url: ${AMQP}
  shop:
    type: postgres
    url: ${SHOP_URL}

flows:
  store:
    input:
      receive: ${SOURCE}
    steps:
      - sql: INSERT INTO orders (id, customer, amount, note) VALUES (:body.id, :body.customer, :body.amount, :body.note)
      - send: ${OUT}
