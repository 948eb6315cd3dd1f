"""What a JMS application sends is what a flow sees, and the other way round."""

import json
import time

import pytest
from brokers import INSERT, on_each_broker, on_rabbitmq

pytest_plugins = ["brokers"]

PROPERTIES = {
    "region": "String:Zürich",
    "digits": "String:007",
    "paid": "Boolean:true",
    "tiny": "Byte:-7",
    "small": "Short:-300",
    "count": "Integer:70000",
    "cents": "Long:-9007199254740993",
    "rate": "Float:0.1",
    "exact": "Double:0.30000000000000004",
}
HOUR_MS = 3_600_000
FULL = {"properties": PROPERTIES, "correlation_id": "order-7", "type": "order", "priority": 7, "ttl": HOUR_MS}


def own_properties(message):
    return {
        name: value for name, value in message["properties"].items() if not name.startswith(("JMS", "_AMQ", "NATIVE"))
    }


@on_each_broker
@pytest.mark.parametrize("first_step", ["log: passing", "sql: SELECT 1"], ids=["by-broker", "by-database"])
def test_a_message_passes_through_as_it_was_sent(mq, first_step):
    replies = mq.broker.address(mq.world.named("replies"))
    bodies = [
        {"text": "grüß\r\n"},
        {"bytes": "00ff80"},
        {"bytes": b"ascii".hex()},
        {"text": ""},
        {"text": "x" * 300_000},
    ]
    before = time.time() * 1000
    mq.send("in", [{**body, **FULL, "reply_to": replies} for body in bodies])
    after = time.time() * 1000
    mq.send("in", [{"map": {"a": "b"}, "persistent": False}])
    mq.world.drain(mq.flow(first_step, "send: @out", source="receive: @in, format: text"))
    arrived = mq.take("out")
    [fleeting] = [message for message in arrived if "map" in message]
    arrived.remove(fleeting)
    assert (fleeting["map"], fleeting["persistent"], fleeting["expiration"]) == ({"a": "b"}, False, 0)
    for body, message in zip(bodies, arrived, strict=True):
        assert body.items() <= message.items()
        assert own_properties(message) == PROPERTIES
        assert (message["correlation_id"], message["type"], message["reply_to"]) == ("order-7", "order", replies)
        assert (message["priority"], message["persistent"]) == (7, True)
        assert before - 1 <= message["expiration"] - HOUR_MS <= after + 1
    assert len({message["id"] for message in arrived}) == len(bodies)
    assert mq.take("in") == []


@pytest.mark.parametrize("client", ["qpid", "core"])
def test_a_flow_reads_and_sets_jms_headers(mq, client):
    url = mq.broker.core_url if client == "core" else None
    world = mq.world
    world.sql("CREATE TABLE seen (facts jsonb)")
    [sent_id] = mq.send("in", [{"text": '{"n": 1}', **FULL, "reply_to": world.named("replies")}], url)
    file = mq.flow(
        "set: {vars.facts: '{headers.region, headers.count, headers.JMSCorrelationID, headers.JMSPriority, "
        "headers.JMSDeliveryMode, meta.message_id, meta.queue, meta.deliveries}'}",
        "sql: INSERT INTO seen VALUES (:vars.facts)",
        """send: "{{ headers.JMSReplyTo }}"
    headers:
      JMSCorrelationID: meta.message_id
      JMSReplyTo: nil
      JMSPriority: 2
      JMSDeliveryMode: '"NON_PERSISTENT"'
      amqp_ttl: 0
      amqp_body: '"bytes"'
      lines: 3
      amqp_types: '"lines=int"'""",
    )
    world.drain(file)
    [(facts,)] = world.sql("SELECT facts FROM seen")
    assert facts == ["Zürich", "70000", "order-7", "7", "PERSISTENT", sent_id, world.named("in"), 1]
    [reply] = mq.take("replies", url)
    assert (reply["correlation_id"], reply["priority"], reply["persistent"]) == (sent_id, 2, False)
    assert (bytes.fromhex(reply["bytes"]), reply["expiration"]) == (b'{"n": 1}', 0)
    assert reply["properties"]["lines"] == "Integer:3"
    assert "reply_to" not in reply


def test_a_header_that_cannot_be_sent_fails_only_its_message(mq):
    mq.feed([1, 300, 2])
    mq.world.drain(mq.flow(INSERT, "{send: @out, headers: {JMSPriority: body.n}}"))
    assert mq.rows() == [1, 2]
    assert sorted(mq.numbers("out")) == [1, 2]
    [letter] = mq.take("in-dlt")
    assert 'header JMSPriority is "300"' in letter["properties"]["txflow_error"]


@on_each_broker
def test_send_puts_each_line_on_a_queue(mq):
    file = mq.flow("send: @out")
    result = mq.world.command("send", file, "mq", mq.world.named("out"), stdin='\ufeff{"n": 1}\r\n\n{"n": 2}')
    assert result.returncode == 0, result.stderr
    assert mq.numbers("out") == [1, 2]


def test_tail_shows_a_queue_and_takes_nothing(mq):
    mq.feed(range(2500))
    result = mq.world.command("tail", mq.flow("send: @out"), "mq", mq.world.named("in"), "--drain")
    assert result.returncode == 0, result.stderr
    assert [json.loads(line)["n"] for line in result.stdout.splitlines()] == list(range(2500))
    left = mq.take("in")
    assert len(left) == 2500
    assert {message["properties"]["JMSXDeliveryCount"] for message in left} == {"Integer:1"}


@on_rabbitmq
def test_tail_refuses_a_broker_that_cannot_browse(mq):
    mq.feed([1])
    result = mq.world.command("tail", mq.flow("send: @out"), "mq", mq.world.named("in"), "--drain")
    assert (result.returncode, result.stdout) == (1, "")
    assert "without taking them" in result.stderr
    assert mq.numbers("in") == [1]


def test_only_bytes_are_read_in_the_encoding_that_their_xml_declares(mq):
    document = '<?xml version="1.0" encoding="ISO-8859-1"?><a><town>Zürich</town></a>'
    mq.send("in", [{"text": document}, {"bytes": document.encode("latin-1").hex()}])
    steps = ["set: {body.a.town: body.a.town .. 'é'}", "{send: @out, headers: {town: body.a.town}}"]
    mq.world.drain(mq.flow(*steps, source="receive: @in, format: xml"))
    text, binary = mq.take("out")
    assert text["properties"]["town"] == binary["properties"]["town"] == "String:Züriché"
    assert text["text"] == bytes.fromhex(binary["bytes"]).decode("latin-1") == document.replace("rich", "riché")
