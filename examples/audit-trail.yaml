# Every attempt at a transfer leaves an audit row, also one that is rolled back.
#
#   echo '{"id": "t1", "from": "ann", "to": "bob", "amount": 500}' | txflow send examples/audit-trail.yaml bank transfers
#   txflow run examples/audit-trail.yaml --drain
#   sqlite3 examples/audit-trail.db 'SELECT * FROM audit'

resources:
  bank:
    type: sqlite
    path: ${BANK_DB:-audit-trail.db}
    schema: |
      CREATE TABLE IF NOT EXISTS accounts (
        name    text PRIMARY KEY,
        balance integer NOT NULL CHECK (balance >= 0)
      );
      CREATE TABLE IF NOT EXISTS audit (
        message text NOT NULL,
        event   text NOT NULL,
        detail  text,
        at      timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP
      );
      INSERT INTO accounts VALUES ('ann', 100), ('bob', 100) ON CONFLICT DO NOTHING;

flows:
  transfer:
    input:
      receive: transfers
    retry: {attempts: 2}
    steps:
      # It comes first because SQLite has one writer at a time: later, it would wait for its own flow.
      - sql: INSERT INTO audit (message, event, detail) VALUES (:meta.id, 'attempted', :raw)
        transaction: commit

      - if: body.amount <= 0
        then:
          - throw: amount must be positive
      - sql: UPDATE accounts SET balance = balance + :body.amount WHERE name = :body.to
        expect_rows: 1
      - sql: UPDATE accounts SET balance = balance - :body.amount WHERE name = :body.from
        expect_rows: 1

      # This one commits with the transfer, so it is there only if the money has moved.
      - sql: INSERT INTO audit (message, event) VALUES (:meta.id, 'done')
    failure:
      - sql: INSERT INTO audit (message, event, detail) VALUES (:meta.id, 'refused', :error.message)
