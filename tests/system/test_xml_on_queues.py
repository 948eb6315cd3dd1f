"""XML and aggregation between JMS clients, and examples/xml-payments.yaml."""

from decimal import Decimal

from testbed import ROOT

pytest_plugins = ["brokers"]

LATIN = '<?xml version="1.0" encoding="ISO-8859-1"?>'


def payment(name, account, amount, status=None):
    ending = f"<status>{status}</status>" if status else ""
    amount = f"<amount currency='EUR'>{amount}</amount>"
    return f'<payment xmlns="urn:bank" id="{name}"><account>{account}</account>{amount}{ending}</payment>'


def test_the_example_books_refuses_and_dead_letters(mq):
    world = mq.world
    text = (ROOT / "examples" / "xml-payments.yaml").read_text()
    file = world.folder / "flows.yaml"
    file.write_text(text.replace("PAYMENTS.IN", world.named("in")).replace("PAYMENTS.OUT", world.named("out")))
    world.env.update(BANK_URL=world.env["DATABASE_URL"], MQ_URL=world.env["AMQP"])
    assert mq.check(file)["guarantee"] == "exactly-once"
    answered = [("p1", "ann", "10.50", "booked"), ("p2", "ann", 500, "refused"), ("p3", "nobody", 1, "refused")]
    bad = ["<payment>", payment("p4", "ann", "ten")]
    texts = [payment(*each[:3]) for each in answered]
    ids = mq.send("in", [{"text": each} for each in (*texts, texts[0], *bad)])
    world.drain(file)
    assert [(message["text"], message["correlation_id"]) for message in mq.take("out")] == [
        (payment(*each), cause) for each, cause in zip(answered, ids, strict=False)
    ]
    assert [message["text"] for message in mq.take("in-dlt")] == bad
    assert world.sql("SELECT id, balance FROM payments, accounts") == [("p1", Decimal("89.50"))]


def test_only_a_bytes_message_is_in_the_encoding_that_it_declares(mq):
    document = f"{LATIN}<r><a>Zoë</a><b/></r>"
    mq.send("in", [{"text": document}, {"bytes": document.encode("latin-1").hex()}])
    steps = "set: {body.r.b: 'utf8.len(body.r.a) .. \"é\"'}", "send: @out"
    mq.world.drain(mq.flow(*steps, source="receive: @in, resource: mq, format: xml"))
    as_text, as_bytes = mq.take("out")
    expected = document.replace("<b/>", "<b>3é</b>")
    assert (as_text["text"], bytes.fromhex(as_bytes["bytes"])) == (expected, expected.encode("latin-1"))


def test_replies_are_gathered_by_correlation_id_and_answer_the_request(mq):
    mq.create("replies", "asked")
    file = mq.world.flow_file("""
        resources:
          db: {type: postgres, url: "${DATABASE_URL}"}
          mq: {type: amqp, url: "${AMQP}"}
        flows:
          @flow:
            input: [{receive: @in, format: xml}, {receive: @replies, format: xml}]
            steps:
              - if: body.ask
                then:
                  - set: {headers.JMSCorrelationID: meta.message_id}
                  - {each: body.ask.part, do: [send: @asked]}
              - aggregate:
                  by: headers.JMSCorrelationID
                  request: body.ask
                  count: len(xml.list(body.ask.part))
                  value: body.price
                  timeout: 1h
              - {send: @out, value: "xml.encode({prices = {price = body}})"}
        """)
    ids = mq.send("in", [{"text": f"<ask><part>{n}</part><part>{n + 1}</part></ask>"} for n in range(40)])
    mq.world.drain(file)
    mq.send(
        "replies",
        [
            {"text": each["text"].replace("part", "price"), "correlation_id": each["correlation_id"]}
            for each in mq.take("asked")
        ],
    )
    mq.world.drain(file)
    assert [(each["correlation_id"], each["text"]) for each in mq.take("out")] == [
        (cause, f"<prices><price>{n}</price><price>{n + 1}</price></prices>") for n, cause in enumerate(ids)
    ]
