resources:
  shop:
    type: sqlite
    path: ${FOLDER}/shop.db
    schema: CREATE TABLE IF NOT EXISTS orders (id integer PRIMARY KEY, customer text, amount integer, note text)

flows:
  store:
    input:
      receive: placed
    batch: {max_messages: 1}
    steps:
      - sql: INSERT INTO orders (id, customer, amount, note) VALUES (:body.id, :body.customer, :body.amount, :body.note)
      - send: stored
