# Test cases for orders.yaml. They need no broker, and use a database of their own on the server that is named.
#
#   build/txflow test examples/orders.yaml examples/orders.cases.yaml --crash --postgres postgresql://localhost/postgres

cases:
  - name: an order in the outbox is published and invoiced
    inputs:
      - sql: |
          INSERT INTO outbox VALUES (gen_random_uuid(), 'order', '7', 'OrderPlaced', '{"id": 7, "amount": 19.90}')
    expect:
      rows:
        - sql: SELECT order_id, amount FROM invoices
          are: [{order_id: 7, amount: 19.90}]
      sends:
        outbox.event.order: [{key: 7, body: {id: 7}}]
        invoices: [{key: 7, body: {id: 7, amount: 19.90}}]

  - name: a repeat is dropped, and a bad order does not harm its neighbours
    flows: [billing]
    inputs:
      - {send: outbox.event.order, headers: {id: a}, body: {id: 1, amount: 10}}
      - {send: outbox.event.order, headers: {id: b}, body: {id: 2, amount: -5}}
      - {send: outbox.event.order, headers: {id: a}, body: {id: 1, amount: 10}}
      - {send: outbox.event.order, headers: {id: c}, body: {id: 3, amount: 30}}
    expect:
      rows:
        - sql: SELECT order_id FROM invoices ORDER BY number
          are: [{order_id: 1}, {order_id: 3}]
      sends:
        invoices: [{body: {id: 1}}, {body: {id: 3}}]
      dead_letters:
        - {flow: billing, body: {id: 2}, error: amount must be positive}
