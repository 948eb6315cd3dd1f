# Test cases for embedded.yaml. They need no server.
#
#   build/txflow test examples/embedded.yaml examples/embedded.cases.yaml --crash

cases:
  - name: an order that is posted twice is billed once
    inputs:
      - &order
        request: POST /orders
        headers: {Idempotency-Key: first}
        body: {id: 1, customer: ann, amount: 25}
      - *order
    expect:
      replies: [{status: 201}, {status: 200}]
      rows:
        - sql: SELECT order_id, amount FROM invoices
          are: [{order_id: 1, amount: 25}]
      sends:
        billing: [{key: ann}]
        shipping: [{key: ann}]
        invoices: [{body: {id: 1, amount: 25}}]

  - name: an order without an amount is refused
    inputs:
      - request: POST /orders
        headers: {Idempotency-Key: first}
        body: {id: 1, customer: ann}
    expect:
      replies: [{status: 400, body: {code: missing-field}}]
      rows:
        - {sql: SELECT * FROM orders, are: []}
      sends: {}

  - name: a message that is not JSON becomes a dead letter
    inputs:
      - {send: billing, raw: not JSON}
    expect:
      dead_letters: [{flow: billing, raw: not JSON, code: malformed}]
