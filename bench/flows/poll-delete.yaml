resources:
  bus:
    type: kafka
    brokers: ${KAFKA}
  shop:
    type: postgres
    url: ${SHOP_URL}

flows:
  relay:
    id: ${RUN}
    input:
      outbox: ${SOURCE}
      mode: poll
      cleanup: delete
    steps:
      - send: ${OUT}
