resources:
  shop:
    type: postgres
    url: ${SHOP_URL}

flows:
  load:
    input:
      files: ${FOLDER}/*.csv
      format: csv
      settle: 1ms
    steps:
      - sql: |
          INSERT INTO sales (id, customer, placed_at, sku, quantity, amount, address, note)
          VALUES (:body.id, :body.customer, :body.placed_at, :body.sku, :body.quantity, :body.amount, :body.address, :body.note)
