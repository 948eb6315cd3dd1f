resources:
  numbers:
    type: sqlite
    path: ${NUMBERS_DB:-numbers.db}
    schema: CREATE TABLE IF NOT EXISTS lucky (number integer NOT NULL)

flows:
  find-lucky-numbers:
    input:
      feed: numbers
    steps:
      - call: sum-digits
      - if: vars.sum == 7
        then:
          - sql: INSERT INTO lucky VALUES (:body.number)
