# Reads XML payments from a JMS queue, books each once, and writes it to another queue with its status.
# docs/app-connect.md names the nodes that these steps stand for.
#
#   export BANK_URL=postgresql:///bank MQ_URL=amqp://localhost
#   echo '<payment id="p1"><account>ann</account><amount currency="EUR">10.50</amount></payment>' |
#     txflow send examples/xml-payments.yaml mq PAYMENTS.IN
#   txflow run examples/xml-payments.yaml --drain
#   txflow tail examples/xml-payments.yaml mq PAYMENTS.OUT --drain

resources:
  bank:
    type: postgres
    url: ${BANK_URL}
    schema: |
      CREATE TABLE IF NOT EXISTS accounts (
        name     text PRIMARY KEY,
        currency text NOT NULL,
        balance  numeric NOT NULL CHECK (balance >= 0)
      );
      CREATE TABLE IF NOT EXISTS payments (
        id      text PRIMARY KEY,
        account text NOT NULL,
        amount  numeric NOT NULL CHECK (amount > 0)
      );
      INSERT INTO accounts VALUES ('ann', 'EUR', 100) ON CONFLICT DO NOTHING;
  mq:
    type: amqp
    url: ${MQ_URL}
    broker: artemis

flows:
  payments:
    input:
      receive: PAYMENTS.IN
      format: xml
    # After these attempts a payment goes to PAYMENTS.IN-dlt, as it came.
    retry: {attempts: 3}
    steps:
      # A sender may submit a payment twice, as two messages.
      - dedupe: body.payment["@id"]
      - try:
          - sql: |
              INSERT INTO payments
              VALUES (:body.payment["@id"], :body.payment.account, :body.payment.amount["#text"])
          - sql: |
              UPDATE accounts SET balance = balance - :body.payment.amount["#text"]
              WHERE name = :body.payment.account AND currency = :body.payment.amount["@currency"]
            expect_rows: 1
          - set: {body.payment.status: '"booked"'}
        undo: true
        catch:
          # A failed CHECK or an unknown account is an answer. Anything else is an error.
          - if: error.code ~= "23514" and error.code ~= "rows"
            then: [rethrow]
          - set: {body.payment.status: '"refused"'}
      - send: PAYMENTS.OUT
        headers: {JMSCorrelationID: meta.message_id}
