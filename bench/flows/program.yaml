resources:
  bus:
    type: kafka
    brokers: ${KAFKA}
  shop:
    type: postgres
    url: ${SHOP_URL}

transactions:
  id: ${RUN}-program

flows:
  orders:
    id: ${RUN}
    input:
      receive: ${SOURCE}
      group: ${RUN}
    steps:
      - call: handle
        uses: ${USES}
