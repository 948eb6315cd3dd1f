"""Requests that send to Kafka, and examples/order-service.yaml."""

import json
import re

from web_client import Client, Crowd, serve

from testbed import ROOT

ORDERS = """
    listen: 127.0.0.1:0
    flows:
      @order:
        input: {http: POST /orders}
        steps:
          - sql: INSERT INTO orders VALUES (:body.id)
          - send: @out
          - reply: 201
"""
GATEWAY = """
    listen: 127.0.0.1:0
    resources:
      bus: {type: kafka, brokers: "${KAFKA}"}
    flows:
      @gateway:
        input: {http: POST /orders}
        steps:
          - if: body.id == 'edited'
            then:
              - lua: headers.tenant = headers['X-Tenant']
          - send: @out
          - if: body.amount < 0
            then:
              - throw: negative
                status: 422
          - reply: 201
"""


def published(world):
    return [body["id"] for body in world.bodies("out")]


def test_the_order_service_example(world):
    text = (ROOT / "examples" / "order-service.yaml").read_text()
    text = re.sub(r"(orders-placed|place-order|show-order)", r"@\1", text)
    client = serve(world, text, {"SHOP_URL": world.env["DATABASE_URL"], "LISTEN": "127.0.0.1:0"})
    body = '{"id": 1, "customer": "Ada", "amount": 19.90}'

    def place(body, key):
        return client.post("/orders", body, {"Idempotency-Key": key})

    first = place(body, "first")
    assert (first.status, first.headers["Location"]) == (201, "/orders/1")
    assert place(body, "first").status == 200
    assert place(body, "second").status == 409
    assert place({"id": 2, "customer": "Bo", "amount": 0}, "third").status == 422
    assert place({"id": 2, "amount": 1}, "third").status == 400
    assert client.get("/orders/1").json == json.loads(body)
    assert [client.get(f"/orders/{number}").status for number in [2, "x"]] == [404, 400]
    client.txflow.wait_until("the event", lambda: world.read("orders-placed"))
    events = [(event.key(), event.value().decode(), event.headers()) for event in world.read("orders-placed")]
    assert events == [(b"1", body, None)]


def test_a_flow_that_only_sends(world):
    world.topic("out")
    client = serve(world, GATEWAY)
    with Crowd(client) as crowd:
        for _ in range(5):
            assert client.post("/orders", {"id": -1, "amount": -1}).status == 422
        crowd.await_more(100)
    assert set(crowd.statuses.values()) == {201}
    client.txflow.kill()
    assert sorted(published(world)) == sorted(crowd.statuses)


def test_request_headers_are_never_forwarded(world):
    world.topic("out")
    client = serve(world, GATEWAY)
    headers = {"Cookie": "session=1", "Authorization": "Basic abc", "x-tenant": "acme"}
    for name in ["plain", "edited"]:
        assert client.post("/orders", {"id": name, "amount": 1}, headers).status == 201
    forwarded = {json.loads(record.value())["id"]: record.headers() for record in world.read("out")}
    assert forwarded == {"plain": None, "edited": [("tenant", b"acme")]}


def test_orders_are_taken_while_kafka_is_down(kafka, new_world):
    running, started_late, gateway = new_world(), new_world(), new_world()
    for world in [running, started_late, gateway]:
        world.sql("CREATE TABLE orders (id int)")
        world.topic("out")
    clients, gateway_client = {running: serve(running, ORDERS)}, serve(gateway, GATEWAY)
    kafka.kill()
    clients[started_late] = Client(started_late.start(started_late.flow_file(ORDERS)))
    taken = {}
    for world, client in clients.items():
        with Crowd(client) as crowd:
            crowd.await_more(200)
        assert set(crowd.statuses.values()) == {201}
        taken[world] = sorted(crowd.statuses)
    # With no database to hold the event, nothing can be promised.
    assert gateway_client.post("/orders", {"id": 1, "amount": 1}).status in {503, 504}
    kafka.start()
    for world, ids in taken.items():
        clients[world].txflow.wait_until("the events", lambda world=world, ids=ids: len(published(world)) >= len(ids))
        assert sorted(published(world)) == ids
