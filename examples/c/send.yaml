resources:
  bus:
    type: kafka
    brokers: ${KAFKA:-localhost:9092}
    create_topics: true
