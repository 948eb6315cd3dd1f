"""A program's own input."""

import json

from listeners import OBEY, Status, events
from programs import threaded

pytest_plugins = ["programs", "listeners"]

FEED = "{feed: items}"


def write_items(listener, bodies, position=lambda n: 3 * n + 1):
    draft = listener.items.with_suffix(".draft")
    draft.write_text("".join(f"{position(body['n'])} {json.dumps(body)}\n" for body in bodies))
    draft.replace(listener.items)


@threaded
def test_each_item_commits_once_through_a_kill(listener):
    write_items(listener, events(600, {5: {"do": "fail", "until": 3}, 300: "freeze"}))
    listener.given(None, "batch: {max_messages: 64}", source=FEED).start("feed")
    listener.wait_for_log("^> freezing")
    listener.process.kill()
    assert 0 < len(listener.stored()) <= 300
    listener.mend()
    listener.drain("feed")
    listener.assert_committed(list(range(600)))


def test_a_reader_s_failure_is_waited_out_and_items_carry_their_facts(listener):
    steps = "{send: @out, value: meta.offset}"
    listener.given(None, source=FEED, steps=steps).start("feed")
    listener.wait_for_log('could not read feed "items": the items are not there yet')
    write_items(listener, events(2))
    listener.process.wait_until("the items", lambda: len(listener.world.read("out")) == 2)
    listener.stop()
    records = [(record.key(), record.value(), record.headers()) for record in listener.world.read("out")]
    assert records == [(b"key", value, [("origin", b"feed")]) for value in (b"1", b"4")]


def test_a_bad_item_goes_to_the_recoverer(listener):
    write_items(listener, events(3, {1: "reject"}))
    listener.given(None, "failure: [call: recover]", source=FEED, steps=OBEY).drain("feed")
    listener.assert_committed([0, 2])
    assert listener.recovered() == [(1, "nonsense")]


def test_a_feed_that_is_missing_or_out_of_order_is_refused(listener):
    write_items(listener, events(3), lambda n: 9 - n)
    assert "items" in listener.given(None, source=FEED).drain("records", Status.INVALID)
    assert "position is not above 9" in listener.drain("feed", Status.STOP)
    listener.assert_committed([])


def test_one_instance_reads_a_feed_and_another_takes_over(listener):
    write_items(listener, events(10))
    first = listener.given(None, source=FEED).start("feed")
    listener.wait_for_rows(10)
    listener.start("feed")
    listener.wait_for_log("^> state ready")
    write_items(listener, events(20))
    listener.wait_for_rows(20)
    assert first.terminate() == Status.OK
    write_items(listener, events(30))
    listener.wait_for_rows(30)
    listener.stop()
    assert min(listener.reports("call")) == (20, 1)
    listener.assert_committed(list(range(30)))
