listen: ${LISTEN}

resources:
  shop:
    type: postgres
    url: ${SHOP_URL}

flows:
  place-order:
    input:
      http: POST /orders
    steps:
      - sql: INSERT INTO orders (id, customer, amount, note) VALUES (:body.id, :body.customer, :body.amount, :body.note)
      - outbox: outbox
        aggregatetype: order
        type: placed
        key: body.customer
      - reply: 201
