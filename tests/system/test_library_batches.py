"""Batch handlers in C, and the adapter. A row is one of Spring Kafka's behaviours."""

import pytest
from listeners import all_but, events, on_each_decider, spread

pytest_plugins = ["programs", "listeners"]


def test_row_34_a_batch_is_one_transaction_over_all_partitions(listener):
    listener.given(spread(events(300), 3), "workers: 1", partitions=3).drain("batches")
    listener.assert_committed(list(range(300)), arrange=sorted)
    sizes = listener.world.sql("SELECT count(*) FROM t GROUP BY transaction ORDER BY min(place)")
    assert [size for (size,) in sizes] == [size for *_, size in dict.fromkeys(listener.reports("batch"))]
    assert len(sizes) < 30
    assert listener.group_offset() == 100


@on_each_decider
def test_rows_52_53_a_failed_batch_comes_again_whole_and_only_its_culprit_is_buried(listener, steps):
    listener.given(events(200, {90: "stumble"}), steps=steps).drain("batches")
    first, second = [batch for batch in listener.reports("batch") if batch[0] <= 90 <= batch[1]]
    assert first == second and first[2] > 1
    listener.world.produce("in", events(400, {250: "fail", 390: "reject"})[200:])
    listener.drain("batches")
    listener.assert_committed(all_but(400, 250, 390), [(250, "boom"), (390, "nonsense")])
    assert (listener.attempts(250), listener.attempts(390)) == ([1, 2, 3], [1])


@pytest.mark.parametrize("when", ["before", "after"])
def test_rows_42_54_the_events_before_the_one_blamed_commit_with_their_output(listener, when):
    deeds = {90: {"do": "fail", "until": 2, "blame": when}, 150: {"do": "reject", "blame": when}}
    listener.given(events(200, deeds)).drain("batches")
    listener.assert_committed(all_but(200, 150), [(150, "nonsense")])
    # Once among the others and then alone, with no search in between.
    assert [call for call in listener.reports("call") if call[0] in deeds] == [
        (90, 1),
        (90, 1),
        (90, 2),
        (150, 1),
        (150, 1),
    ]


def test_a_statement_that_fails_at_the_commit_is_traced_to_its_event(listener):
    listener.given(events(100, {30: {"n": -1}, 60: {"n": 59}})).drain("batches")
    listener.assert_committed(all_but(100, 30, 60), [(-1, "23514"), (59, "23505")])


@on_each_decider
def test_row_55_the_adapter_leaves_no_trace_of_a_failed_event(listener, steps):
    listener.given(events(100, {0: "rewrite", 10: "fail", 11: "ignore-error", 99: "reject"}), steps=steps).drain(
        "adapter"
    )
    listener.assert_committed(all_but(100, 10, 11, 99), [(10, "boom"), (11, "missing-field"), (99, "nonsense")])
    assert sum(size for *_, size in set(listener.reports("batch"))) == 100
    assert "dead letters 3" in listener.process.log and "in/0/99 is now a dead letter" in listener.process.log
    assert listener.attempts(10) == [1]


def test_row_55_a_recoverer_shares_the_transaction_and_its_failure_is_retried(listener):
    deeds = {10: "fail", 20: {"n": -1}, 30: "ask-for-rollback", 40: {"do": "fail", "recovery": "fails"}}
    deeds |= {50: "fail-before-commit", 60: {"do": "borrow", "extra": -1}}
    listener.given(events(100, deeds)).drain("recoverer")
    listener.assert_committed(all_but(100, *deeds), [(40, "worse")])
    recovered = listener.recovered()
    assert recovered[:4] == [(-1, "23514"), (10, "boom"), (30, "rollback-only"), (50, "nonsense")]
    assert [number for number, _ in recovered[4:]] == [60]


def batches_with(listener, number):
    return [batch for batch in listener.reports("batch") if batch[0] <= number <= batch[1]]


def test_a_stop_code_makes_the_whole_batch_wait(listener):
    listener.given(events(10, {2: "reject", 5: "fail-until-mended"}), retry="attempts: 1").start("adapter")
    listener.wait_for_log("the partner is down")
    listener.process.wait_until("a second run", lambda: len(waiting := batches_with(listener, 5)) > len(set(waiting)))
    listener.wait_for_log("^> state ready waiting")
    first = batches_with(listener, 5)[-1][0]  # The broker may have handed over the events before it by themselves.
    assert listener.stored() == all_but(first, 2)
    listener.mend()
    listener.wait_for_rows(9)
    listener.stop()
    listener.assert_committed(all_but(10, 2), [(2, "nonsense")])


def test_with_no_place_for_letters_the_adapter_pauses_at_the_event_that_failed(listener):
    listener.given(events(10, {5: "reject"}), "failure: pause").start("adapter")
    listener.wait_for_log("paused at message .*/5: .*it can never pass")
    listener.stop()
    listener.assert_committed(list(range(5)))
