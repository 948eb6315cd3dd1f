# The Kafka demo in containers. No port is published, and `down --volumes` leaves nothing behind.
#
#   cd packaging/demo
#   docker compose up --build --detach
#   docker compose run --rm txflow tail /demo/orders.yaml bus invoices
#   docker compose kill txflow && docker compose start txflow

name: txflow-demo

x-shop: &shop
  SHOP_URL: postgresql://postgres:demo@postgres/postgres

services:
  txflow:
    build: ../..
    command: [run, /demo/orders.yaml]
    environment:
      <<: *shop
      KAFKA: kafka:9092
    volumes: [../../examples/orders.yaml:/demo/orders.yaml:ro]
    depends_on: [postgres, kafka] # It waits for them by itself.
    stop_grace_period: 45s

  customers: # Ten orders a second, once txflow has made the tables.
    image: postgres:18
    init: true
    command: [sh, -c, 'while sleep 1; do psql --quiet --file /demo/orders.sql "$$SHOP_URL"; done']
    environment: *shop
    volumes: [./orders.sql:/demo/orders.sql:ro]
    depends_on: [postgres]

  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_PASSWORD: demo

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
