# Loads each CSV file that arrives in incoming/, all of it or none. A loaded file moves to done/. A file with a bad row
# changes nothing and moves to failed/, and the log names the line. The folders and the database are beside this file.
#
#   mkdir -p examples/incoming
#   printf 'sku,name,price\nA-1,Kettle,19.90\n' > examples/incoming/prices.csv
#   build/txflow run examples/nightly-csv.yaml --drain

resources:
  catalogue:
    type: sqlite
    path: catalogue.db
    schema: |
      CREATE TABLE IF NOT EXISTS prices (
        sku   TEXT PRIMARY KEY NOT NULL,
        name  TEXT NOT NULL,
        price REAL NOT NULL CHECK (price >= 0)
      ) STRICT;

flows:
  load-prices:
    input:
      files: incoming/*.csv
      format: csv
      transaction: file
      done: done
      failed: failed
    retry: {attempts: 2}
    steps:
      - sql: |
          INSERT INTO prices (sku, name, price) VALUES (:body.sku, :body.name, :body.price)
          ON CONFLICT (sku) DO UPDATE SET name = excluded.name, price = excluded.price
