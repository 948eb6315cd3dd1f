# A booking charges a card, which no database can roll back, and then takes a seat. If the seat is gone, a second flow
# refunds the charge. The request for that refund commits with the booking's outcome, so no crash can lose it.
#
#   export PAYMENTS=http://127.0.0.1:9000
#   echo '{"id": "b1", "seat": "12A", "amount": 49.90}' | txflow send examples/saga.yaml shop bookings
#   txflow run examples/saga.yaml --drain
#   txflow tail examples/saga.yaml shop outcomes --drain

resources:
  shop:
    type: sqlite
    path: ${SHOP_DB:-saga.db}
    schema: |
      CREATE TABLE IF NOT EXISTS seats (
        seat    text PRIMARY KEY,
        booking text NOT NULL,
        charge  text NOT NULL
      );

flows:
  book:
    input:
      receive: bookings
    steps:
      - dedupe: body.id

      # A retry or a crash repeats a call. The key lets the payment service see that it is the same one.
      - http: ${PAYMENTS}/charges
        headers:
          Idempotency-Key: '"charge-" .. body.id'
        value: '{amount = body.amount}'
        accept: [402]
        into: vars.payment
      - if: vars.payment.status == 402
        then:
          - send: outcomes
            value: '{id = body.id, outcome = "declined"}'
          - stop

      - try:
          - sql: INSERT INTO seats (seat, booking, charge) VALUES (:body.seat, :body.id, :vars.payment.body.id)
          - send: outcomes
            value: '{id = body.id, outcome = "booked"}'
        undo: true
        catch:
          - send: refunds
            value: '{id = body.id, charge = vars.payment.body.id}'

  refund:
    input:
      receive: refunds
    failure: pause # Money is owed, so this never gives up.
    steps:
      - http: ${PAYMENTS}/charges/{{ body.charge }}/refund
        headers:
          Idempotency-Key: '"refund-" .. body.id'
      - send: outcomes
        value: '{id = body.id, outcome = "refunded"}'
