resources:
  shop:
    type: postgres
    url: ${DATABASE_URL}
    schema: |
      CREATE TABLE IF NOT EXISTS attempts (name text NOT NULL);
      CREATE TABLE IF NOT EXISTS rooms (number int PRIMARY KEY, name text NOT NULL);
      CREATE TABLE IF NOT EXISTS trips (name text PRIMARY KEY);
