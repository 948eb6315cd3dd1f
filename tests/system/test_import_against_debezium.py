"""Real Debezium and the flow imported from its options: the same records, and a cut-over without gap or repeat."""

import collections
import contextlib
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from connectors import JSON, as_json, connector, imported, make_slot, router
from versions import on_each_postgres

from testbed.audit import Tally, read_committed, tally
from testbed.jvm import QUIET
from testbed.servers.connect import Connect
from testbed.servers.kafka import MODEST_JVM
from testbed.waiting import wait_for

pytestmark = pytest.mark.long

SEED = int(os.environ.get("SEED", "1"))
ROWS = 2000
PARTITIONS = 5
RUN_ID = "__debezium.context.runId"
CHARACTERS = 'ab Z0"\\/\b\f\n\r\t\x01\x1f\x7fé€\u2028😀'
NUMBERS = ["0", "-0", "7", "-2147483648", "2147483648", "9223372036854775807", "9223372036854775808", "1.10", "-0.0"]
NUMBERS += ["1e7", "9999999.5", "0.001", "0.00099", "1E23", "2e-300", "4.9e-324", "100.0", "1e999"]

TABLE = """
    CREATE TYPE mood AS ENUM ('glad', 'sad');
    CREATE DOMAIN label AS varchar(20);
    CREATE TABLE outbox (
        id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype varchar(255) NOT NULL, aggregateid varchar(255),
        payload jsonb, plain text, blob bytea, seq bigserial, part integer, small smallint DEFAULT -3, flag boolean,
        fraction float8, single float4, price numeric(20, 3), at timestamp, at_ms timestamp(3), zoned timestamptz,
        zoned_ms timestamptz(3), day date, mood mood, label label, code char(4), status text DEFAULT 'it''s new',
        created timestamptz NOT NULL DEFAULT now(), stamped timestamp DEFAULT CURRENT_TIMESTAMP,
        cost numeric(6, 2) DEFAULT 1.5)
"""
COLUMNS = "plain blob seq part small flag fraction single price at at_ms zoned zoned_ms day mood label code status"
COLUMNS += " created stamped cost"


def placing(placement, *more):
    entries = [*(f"{column}:{placement}" for column in COLUMNS.split()), *more]
    return router(table_fields_additional_placement=", ".join(entries))


EXPAND = router(table_expand_json_payload="true")
OF_TEXT = router(table_field_event_payload="plain")
KEEP_ALL = router(
    table_json_payload_null_behavior="optional_bytes", table_json_payload_empty_array_behavior="optional_string"
)
TOMBSTONES = router(route_tombstone_on_empty_payload="true")
CASES = {
    "strings": placing("header", "aggregatetype:header:kind", "part:partition"),
    "json": {**as_json(schemas=False), **OF_TEXT, **TOMBSTONES, **router(table_field_event_timestamp="at")},
    "schemas": {**as_json(schemas=True), **router(table_field_event_key="id", table_field_event_id="seq")},
    "expanded": {**as_json(schemas=False), **EXPAND, "extended.headers.enabled": "false"},
    "expanded_text": {**as_json(schemas=True), **EXPAND, **OF_TEXT, **TOMBSTONES},
    "expanded_whole": {**as_json(schemas=True), **EXPAND, **OF_TEXT, **KEEP_ALL},
    "expanded_string": {**EXPAND, **router(table_fields_additional_placement="seq:envelope:n,flag:envelope")},
    "envelope": {**as_json(schemas=False), **EXPAND, **placing("envelope"), **router(table_field_event_key="seq")},
    # Debezium names every envelope's schema after the first row's route, so this one has a single route.
    "envelope_schemas": {
        **as_json(schemas=True),
        **placing("envelope", "absent:envelope"),
        **router(table_field_additional_missing="ignore", route_by_field="label"),
    },
    "bytes": {
        "value.converter": "io.debezium.converters.BinaryDataConverter",
        "header.converter": JSON,
        **router(table_field_event_payload="blob", table_fields_additional_placement="seq:header"),
    },
    "byte_array": {
        "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        **router(table_field_event_payload="blob", table_field_event_key="blob"),
    },
}


def some_text(rng):
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(6)))


def some_members(rng, depth, names):
    return [f"{json.dumps(name)}: {some_json(rng, max(depth - 1, 0))}" for name in names]


def as_object(members):
    return "{" + ", ".join(members) + "}"


def some_json(rng, depth, kind=None):
    """As text, so that it can have any spelling of a number, and a name twice. Most arrays are of one kind."""
    kind = kind or rng.choice(["null", "bool", "int", "number", "string"] + ["object", "array"] * min(depth, 2))
    if kind == "object":
        return as_object(some_members(rng, depth, rng.choices(["a", "b", "c", some_text(rng)], k=rng.randrange(4))))
    if kind == "array" and rng.random() < 0.5:
        # Debezium merges the objects of an array in an order that is chance. Here no order makes a difference.
        members = some_members(rng, depth, "xyz")
        objects = [as_object(members[: rng.choice([0, 1, 2, 3, 3, 3])]) for _ in range(rng.randrange(1, 4))]
        return "[" + ",".join(each if rng.random() < 0.9 else "null" for each in objects) + "]"
    if kind == "array":
        usual = rng.choice(["int", "string", "bool"] + ["array"] * min(depth, 2))
        kinds = rng.choices([usual, "null", "number"], [12, 2, 1], k=rng.randrange(4))
        return "[" + ",".join(some_json(rng, max(depth - 1, 0), each) for each in kinds) + "]"
    return {
        "null": "null",
        "bool": rng.choice(["true", "false"]),
        "int": str(rng.randrange(-99, 99)),
        "number": rng.choice([*NUMBERS, *[repr(rng.uniform(-1, 1) * 10.0 ** rng.randrange(-9, 22))] * 9]),
        "string": json.dumps(some_text(rng), ensure_ascii=rng.random() < 0.5),
    }[kind]


def some_row(rng):
    moment = f"20{rng.randrange(10, 25)}-0{rng.randrange(1, 10)}-28 23:59:0{rng.randrange(10)}"
    moment += rng.choice(["", ".5", ".120", ".000001", ".123456"])
    document = some_json(rng, 3, "object" if rng.random() < 0.9 else None)
    optional = {
        "aggregateid": some_text(rng),
        "payload": document,
        "plain": rng.choice([document] * 9 + ["", " \t\n", " {}", '{"open": ', some_text(rng)]),
        "blob": rng.randbytes(rng.randrange(9)),
        "part": rng.randrange(PARTITIONS),
        "small": rng.randrange(-999, 999),
        "flag": rng.random() < 0.5,
        "fraction": rng.choice([rng.uniform(-1, 1) * 10.0 ** rng.randrange(-9, 22), 0.0, "NaN", "-Infinity"]),
        "single": round(rng.uniform(-1, 1) * 10.0 ** rng.randrange(9), 4),
        "price": rng.choice(["0", "-0.128", "0.128", "-0.129", f"{rng.uniform(-1e16, 1e16):.3f}"]),
        **dict.fromkeys(["at", "at_ms", "day"], moment),
        **dict.fromkeys(["zoned", "zoned_ms"], moment + "+05:30"),
        "mood": rng.choice(["glad", "sad"]),
        "code": "ab",
        "status": some_text(rng),
        "stamped": rng.choice([moment, "1969-12-31 23:59:59.9995"]),
        "cost": "12.3",
    }
    row = {column: value if rng.random() < 0.9 else None for column, value in optional.items()}
    return {**row, "aggregatetype": rng.choice(["order", "Cart_item"]), "label": "order"}


@pytest.fixture
def start_connect(world):
    with contextlib.ExitStack() as cleanup:

        def start(**options):
            connect = Connect(world.kafka, world.name, world.folder, [*MODEST_JVM, QUIET], **options)
            cleanup.callback(lambda: print(connect.process.log[-3000:]))
            cleanup.callback(connect.process.kill)
            return connect

        yield start


def describe(record, config):
    """All of a record that is not by chance: with no key, Java's producer picks any partition."""
    is_placed = record.key() is not None
    is_stamped = "transforms.outbox.table.field.event.timestamp" in config and record.timestamp()[1] < 1.74e12
    return {
        "topic": record.topic(),
        "partition": record.partition() if is_placed else None,
        "key": record.key(),
        "value": record.value(),
        "headers": [(name, len(value) if name == RUN_ID else value) for name, value in record.headers()],
        "timestamp": record.timestamp()[1] if is_stamped else None,
    }


def test_the_records_are_those_of_debezium(world, start_connect):
    """Both write to the same topics, Debezium first."""
    connect = start_connect()
    world.sql(TABLE)
    configs, topics = {}, {}
    for case, options in CASES.items():
        routing = router(route_topic_replacement=world.named(case + ".${routedByValue}"))
        topics[case] = [f"{case}.order", f"{case}.Cart_item"]
        if case == "strings":
            routing = router(
                route_topic_regex=r"(?<thing>[A-Z]\w+?)_(.*)", route_topic_replacement=world.named("$2.${thing}")
            )
            topics[case] = ["item.Cart", "order"]
        configs[case] = connector(world, {**options, **routing}, name=case)
        make_slot(world, configs[case])
        make_slot(world, configs[case], slot=f"{world.name}{case}_txflow")
        for topic in topics[case]:
            world.topic(topic, PARTITIONS, {"retention.ms": "-1"})
    world.kafka.create("order", PARTITIONS)  # a value that the regular expression does not match is the topic
    rng = random.Random(SEED)
    with world.connect() as db:
        for row in (some_row(rng) for _ in range(ROWS)):
            db.execute(
                f"INSERT INTO outbox ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))})", [*row.values()]
            )

    def records(case):
        names = ["order" if topic == "order" else world.named(topic) for topic in topics[case]]
        return [record for name in names for record in read_committed(world.kafka, name)]

    def is_done(case):
        for task in connect.request("GET", f"/connectors/{case}/status")["tasks"]:
            assert task["state"] != "FAILED", task["trace"]
        return len(records(case)) >= ROWS

    for case, config in configs.items():
        connect.submit(case, config)
    differences = []
    for case, config in configs.items():
        connect.process.wait_until(f"the records of {case}", partial(is_done, case), 60, 1)
        theirs = {(r.topic(), r.partition(), r.offset()): describe(r, config) for r in records(case)}
        world.drain(imported(world, {**config, "slot.name": f"{world.name}{case}_txflow"}))
        ours = [describe(r, config) for r in records(case) if (r.topic(), r.partition(), r.offset()) not in theirs]
        assert len(ours) == len(theirs) == ROWS

        def by_id(record):
            return dict(record["headers"])["id"]

        pairs = zip(sorted(theirs.values(), key=by_id), sorted(ours, key=by_id), strict=True)
        wrong = [(part, a[part], b[part]) for a, b in pairs for part in a if a[part] != b[part]]
        differences += [f"{case}, {part}:\n  Debezium {a}\n  txflow   {b}" for part, a, b in wrong[:2]]
    world.kafka.delete("order")
    assert not differences, "\n".join(differences)


@on_each_postgres
@pytest.mark.parametrize("with_offset", [True, False])
def test_a_cut_over_under_load(world, start_connect, with_offset):
    """Four writers interleave transactions of up to 300 rows, some by COPY, while Debezium is stopped."""
    connect = start_connect(exactly_once=with_offset)
    world.sql("CREATE TABLE outbox (id bigserial PRIMARY KEY, aggregatetype text, aggregateid text, payload text)")
    world.topic("order", PARTITIONS)
    config = connector(world, {"max.batch.size": 64})
    make_slot(world, config)
    connect.submit("outbox", config)
    stop = threading.Event()

    def write(key):
        rng, count = random.Random(key), 0
        with world.connect() as db:
            while not stop.wait(0.01):
                rows = [("order", key, str(count + n)) for n in range(rng.choice([1, 1, 5, 300]))]
                with db.transaction(), db.cursor() as cursor:
                    if rng.random() < 0.5:
                        cursor.executemany("INSERT INTO outbox VALUES (DEFAULT, %s, %s, %s)", rows)
                    else:
                        with cursor.copy("COPY outbox (aggregatetype, aggregateid, payload) FROM STDIN") as copy:
                            collections.deque(map(copy.write_row, rows))
                count += len(rows)
        return [(key, n) for n in range(count)]

    def sent():
        return sum(world.kafka.end_offsets(world.named("order")).values())

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, f"writer {number}") for number in range(4)]
        try:
            connect.process.wait_until("Debezium's records", lambda: sent() > 5000, 120)
            connect.request("PUT", "/connectors/outbox/stop")
            wait_for("the task to end", lambda: not connect.request("GET", "/connectors/outbox/status")["tasks"])
            wait_for("the slot to be free", lambda: not world.sql("SELECT 1 FROM pg_replication_slots WHERE active"))
            offset = connect.request("GET", "/connectors/outbox/offsets") if with_offset else None
            print(offset)
            file, before = imported(world, config, offset), sent()
            txflow = world.start(file)
            txflow.wait_until("its records", lambda: sent() > before + 5000)
        finally:
            stop.set()
        expected = [event for writer in writers for event in writer.result()]
    assert txflow.terminate() == 0
    world.drain(file)
    published = [(record.key().decode(), int(record.value())) for record in world.read("order")]
    assert tally(expected, published if with_offset else list(dict.fromkeys(published))) == Tally(len(expected))
