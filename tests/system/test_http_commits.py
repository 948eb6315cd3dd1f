"""A reply tells the truth about its commit, whatever fails."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from web_client import Client, Crowd, serve

from testbed.proxies import PostgresProxy, Trigger, Verdict

pytest_plugins = ["desks"]

PROMPTLY = 5
TABLE = "CREATE TABLE orders (id int NOT NULL, amount int NOT NULL CHECK (amount > 0))"
ORDERS = """
    listen: 127.0.0.1:0
    flows:
      order:
        input: {http: POST /orders}
        steps:
          - sql: INSERT INTO orders (id, amount) VALUES (:body.id, :body.amount)
          - if: body.amount == 13
            then:
              - throw: unlucky {{ body.id }}
                status: 422
          - reply: 201
            value: body.id
"""
IDEMPOTENT = """
    listen: 127.0.0.1:0
    flows:
      order:
        input: {http: POST /orders}
        steps:
          - dedupe: headers['Idempotency-Key']
            on_repeat:
              - reply: 200
                value: "'seen before'"
          - sql: INSERT INTO orders (id, amount) VALUES (:body.id, :body.amount)
          - reply: 201
"""


def open_shop(desk, flows=ORDERS, proxy=None):
    desk.sql(TABLE)
    return serve(desk, flows, proxy and {"DATABASE_URL": proxy.url(desk.database)})


def order(client, number, amount=1, key=None):
    return client.post("/orders", {"id": number, "amount": amount}, key and {"idempotency-key": key})


def stored(desk):
    return desk.column("SELECT id FROM orders ORDER BY id")


def at_once(function, arguments):
    with ThreadPoolExecutor(32) as pool:
        return list(pool.map(function, arguments))


def after_the_insert(matches):
    """Picks a frame of the order's own transaction, and none of txflow's housekeeping."""
    ordering = set()

    def picks(frame):
        if "orders" in frame.sql:
            ordering.add(frame.connection)
        return frame.connection in ordering and matches(frame)

    return picks


def is_commit_request(frame):
    return frame.kind in {"Query", "Execute"} and frame.sql.startswith("COMMIT")


def test_concurrent_requests_share_commits(postgres_desk):
    client = open_shop(postgres_desk)
    # A transaction that takes a while, as on a real disk, lets requests gather.
    postgres_desk.sql(
        "CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.002); RETURN NULL; END'"
    )
    postgres_desk.sql("CREATE TRIGGER nap AFTER INSERT ON orders EXECUTE FUNCTION nap()")
    with Crowd(client, connections=32) as crowd:
        crowd.await_more(500)
    assert set(crowd.statuses.values()) == {201}
    assert stored(postgres_desk) == sorted(crowd.statuses)
    (commits,) = postgres_desk.column("SELECT count(DISTINCT xmin::text) FROM orders")
    assert commits < len(crowd.statuses) / 2


def test_a_failing_request_harms_no_neighbour(either_desk):
    client = open_shop(either_desk)
    amounts = [1, 1, -1, 1, 13, 1, None, 1] * 50
    answers = at_once(lambda number: order(client, number, amounts[number]), range(len(amounts)))
    for number, (amount, answer) in enumerate(zip(amounts, answers, strict=True)):
        assert answer.status == {1: 201, 13: 422, -1: 500, None: 500}[amount], number
        if amount in {1, 13}:
            assert answer.json == (number if amount == 1 else {"error": f"unlucky {number}", "code": "thrown"})
    assert stored(either_desk) == [number for number, amount in enumerate(amounts) if amount == 1]


def test_a_request_that_fails_only_at_the_commit_harms_no_neighbour(postgres_desk):
    client = open_shop(postgres_desk)
    postgres_desk.sql("ALTER TABLE orders ADD UNIQUE (id) DEFERRABLE INITIALLY DEFERRED")
    assert order(client, 0).status == 201
    numbers = [number if number % 5 else 0 for number in range(200)]
    statuses = at_once(lambda number: order(client, number).status, numbers)
    assert statuses == [201 if number else 409 for number in numbers]
    assert stored(postgres_desk) == sorted(set(numbers))


def test_the_reply_waits_for_the_commit(postgres, postgres_desk):
    arrived, released = threading.Event(), threading.Event()
    with PostgresProxy(postgres) as proxy, ThreadPoolExecutor() as pool:
        client = open_shop(postgres_desk, proxy=proxy)
        proxy.hook = Trigger(after_the_insert(is_commit_request), action=lambda: (arrived.set(), released.wait(30)))
        pending = pool.submit(order, client, 1)
        assert arrived.wait(30)
        time.sleep(0.3)
        meanwhile = pending.done(), stored(postgres_desk)
        released.set()
        assert meanwhile == (False, [])
        assert (pending.result().status, stored(postgres_desk)) == (201, [1])


def test_every_acknowledged_order_survives_kills(either_desk):
    client = open_shop(either_desk)
    acknowledged, unanswered = set(), set()
    for life in range(4):
        with Crowd(client, first_id=life * 1_000_000) as crowd:
            crowd.await_more(150)
            client.txflow.kill()
        acknowledged |= crowd.given(201)
        unanswered |= crowd.given(None)
        client.txflow.restart()
        client = Client(client.txflow.wait_ready())
    ids = stored(either_desk)
    assert len(ids) == len(set(ids))
    assert set(ids) - unanswered == acknowledged


def test_a_stop_under_load_answers_every_order_that_it_commits(either_desk):
    client = open_shop(either_desk)
    with Crowd(client) as crowd:
        crowd.await_more(300)
        assert client.txflow.terminate(PROMPTLY) == 0
    assert set(crowd.statuses.values()) <= {201, 503, None}
    assert stored(either_desk) == sorted(crowd.given(201))


def test_clients_that_leave_before_their_reply_do_no_harm(postgres_desk):
    client = open_shop(postgres_desk)
    with postgres_desk.connect() as db, db.transaction():
        db.execute("LOCK orders")
        for number in range(10):
            with client.socket() as connected:
                body = b'{"id": %d, "amount": 1}' % number
                connected.sendall(
                    b"POST /orders HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
                )
        assert client.get("/").status == 404
    assert order(client, 10).status == 201
    assert client.txflow.terminate(PROMPTLY) == 0
    ids = stored(postgres_desk)
    assert ids[-1] == 10 and len(ids) == len(set(ids))


def test_pipelined_requests_are_answered_in_order(desk):
    bodies = [b'{"id": %d, "amount": 1}' % number for number in range(3)]
    requests = [b"POST /orders HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (len(b), b) for b in bodies]
    with open_shop(desk).socket() as connected:
        connected.sendall(b"".join(requests))
        received = b""
        while not received.endswith(b"\r\n\r\n2"):
            received += (piece := connected.recv(4096))
            assert piece, received
    assert [answer[-1:] for answer in received.split(b"HTTP/1.1 201 ")] == [b"", b"0", b"1", b"2"]


@pytest.mark.parametrize("lost", ["request", "reply"])
def test_a_commit_of_unknown_outcome_gets_504_and_a_retry_is_safe(postgres, postgres_desk, lost):
    matches = is_commit_request if lost == "request" else lambda frame: frame.tag == "COMMIT"
    with PostgresProxy(postgres) as proxy:
        client = open_shop(postgres_desk, IDEMPOTENT, proxy)
        proxy.hook = Trigger(after_the_insert(matches), Verdict.CUT)
        assert order(client, 1, key="k").fault == (504, "unknown")
        assert stored(postgres_desk) == ([] if lost == "request" else [1])
        assert order(client, 1, key="k").status == (201 if lost == "request" else 200)
    assert stored(postgres_desk) == [1]


def test_the_database_down_gets_503_promptly_and_recovers(postgres, postgres_desk):
    client = open_shop(postgres_desk)
    assert order(client, 0).status == 201
    postgres.kill()
    began = time.monotonic()
    answers = at_once(lambda number: order(client, number), range(1, 20))
    assert time.monotonic() - began < PROMPTLY
    assert {(answer.fault, answer.headers["Retry-After"]) for answer in answers} == {((503, "unavailable"), "1")}
    assert not any(str(postgres.port) in answer.text for answer in answers)
    postgres.start()
    client.txflow.wait_until("an order to be taken", lambda: order(client, 20).status == 201, 20)
    assert stored(postgres_desk) == [0, 20]


def test_a_start_with_the_database_down_gets_503_and_recovers(postgres, postgres_desk):
    postgres_desk.sql(TABLE)
    postgres.kill()
    client = Client(postgres_desk.start(postgres_desk.flow_file(ORDERS)))
    began = time.monotonic()
    assert order(client, 1).fault == (503, "unavailable")
    assert time.monotonic() - began < PROMPTLY
    postgres.start()
    client.txflow.wait_ready()
    assert (order(client, 2).status, stored(postgres_desk)) == (201, [2])


def test_connections_lost_while_idle_cost_no_request(postgres, postgres_desk):
    with PostgresProxy(postgres) as proxy:
        client = open_shop(postgres_desk, proxy=proxy)
        assert order(client, 0).status == 201
        proxy.cut_all()
        time.sleep(0.2)
        assert [order(client, number).status for number in range(1, 5)] == [201] * 4
    assert stored(postgres_desk) == list(range(5))


def test_an_idempotency_key(either_desk):
    client = open_shop(either_desk, IDEMPOTENT)
    assert order(client, 1, amount=-1, key="a").status == 500
    assert order(client, 1, key="a").status == 201, "a rollback frees the key"
    client.txflow.restart()
    client = Client(client.txflow.wait_ready())
    repeat, keyless = order(client, 1, key="a"), order(client, 2)
    assert (repeat.status, repeat.text) == (200, "seen before")
    assert keyless.status == 400 and "Idempotency-Key" in keyless.text
    assert stored(either_desk) == [1]


def test_racing_retries_on_two_instances_are_taken_once(either_desk):
    clients = [open_shop(either_desk, IDEMPOTENT), serve(either_desk, IDEMPOTENT)]
    tries = [(number, clients[attempt % 2]) for number in range(40) for attempt in range(6)]
    statuses = at_once(lambda attempt: order(attempt[1], attempt[0], key=f"key {attempt[0]}").status, tries)
    for number in range(40):
        assert sorted(statuses[6 * number : 6 * number + 6]) == [200] * 5 + [201], number
    assert stored(either_desk) == list(range(40))
