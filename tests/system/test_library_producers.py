"""A C program's transactions on Kafka alone. A row is one of Spring Kafka's behaviours."""

import pytest
from moments import kafka_answered
from programs import threaded

from testbed.proxies import Trigger, Verdict

pytest_plugins = ["programs", "scenes"]

PREFIX = "transaction_id_prefix: @p"


def ids(scene, *numbers):
    return [scene.world.named(f"p{number}") for number in numbers]


def test_row_1_row_3_row_11_one_transactional_producer_is_reused(scene):
    scene.watch_kafka()
    commits = scene.fault = Trigger(lambda frame: frame.commits and not frame.is_request and not frame.end_txn_error)
    scene.run("three_in_turn", bus=PREFIX)
    scene.assert_committed([1, 2, 3])
    assert scene.ids == ids(scene, 0) and commits.matched == 3


def test_row_2_ids_are_the_prefix_and_a_number(scene):
    scene.watch_kafka()
    scene.start("two_at_once", bus=PREFIX)
    with scene.paused_at("start"):
        assert scene.ids == []
    scene.finish()
    scene.assert_committed([2, 1])
    assert scene.ids == ids(scene, 0, 1)


def test_row_4_row_5_an_old_producer_is_replaced_under_the_same_id(scene):
    scene.watch_kafka()
    scene.run("outlive_max_age", bus=f"{PREFIX}, max_age: 1s")
    scene.assert_committed([1, 2])
    assert len(scene.ids) > 1 and set(scene.ids) == set(ids(scene, 0))


@threaded
def test_row_6_the_pool_is_bounded_and_waits(scene, sanitizer):
    scene.run("exhaust_the_pool", rules="max_open: 2, max_wait: 2s")
    scene.assert_committed([1, 2])


def test_row_6_a_negative_bound_is_refused(scene):
    scene.start("three_in_turn", rules="max_open: -1")
    assert scene.child.wait() == 1 and "max_open" in scene.child.log


def test_row_7_a_producer_that_cannot_start_gives_its_id_back(scene):
    scene.watch_kafka()
    too_long = "properties: {transaction.timeout.ms: 999999999}"
    scene.run("fail_to_start", bus=f"{PREFIX}, {too_long}", rules="max_open: 1")
    assert len(scene.refused_ids) > 1 and set(scene.refused_ids) == set(ids(scene, 0))


def test_row_8_a_producer_whose_request_went_unanswered_is_replaced(scene):
    scene.watch_kafka()
    scene.fault = Trigger(kafka_answered("EndTxn"), Verdict.CUT)
    scene.run("three_in_turn", bus=PREFIX)
    scene.assert_committed([1, 2, 3])
    assert len(scene.ids) > 1 and set(scene.ids) == set(ids(scene, 0))


def test_row_8_a_twin_with_the_same_prefix_stops_the_fenced_instance(scene):
    scene.run("twins_with_one_prefix", bus=PREFIX)
    scene.assert_committed([1, 2, 3])


@pytest.mark.long
def test_row_9_a_commit_in_doubt_is_unknown_and_its_successor_settles_it(scene):
    scene.watch_kafka()
    scene.fault = lambda frame: Verdict.MUTE if kafka_answered("EndTxn")(frame) else None
    scene.start("kafka_in_doubt", bus=PREFIX)
    with scene.paused_at("doubt"):
        scene.fault = lambda _: None
    scene.finish()
    scene.assert_committed([1, 2])
    assert set(scene.ids) == set(ids(scene, 0))


OUTCOMES = {
    "instances get distinct prefixes": ("twins_in_peace", [1, 2, 3, 4]),
    "row 10: an app that is freed closes a lent producer on its return": ("free_while_lent", [1, 2]),
    "row 12: a callback's error rolls back and reaches the caller": ("callback_fails", [1]),
    "row 13: local transactions nest": ("local_in_local", [1, 2, 3]),
    "row 15: a send needs a transaction, which any thread may use": ("bare_send_refused", [1]),
    "row 26: no kind of failure commits": ("every_result_rolls_back", [1]),
}


@pytest.mark.parametrize(("scenario", "committed"), OUTCOMES.values(), ids=list(OUTCOMES))
def test_what_commits(scene, scenario, committed):
    scene.run(scenario)
    scene.assert_committed(committed)


def test_row_16_a_send_outside_a_transaction_can_be_allowed(scene):
    scene.run("bare_send_allowed", rules="bare_sends: true")
    scene.assert_committed([1])


def test_row_11_row_18_a_rollback_sends_nothing_even_without_kafkas_transactions(scene):
    scene.run("callback_fails", bus="transactions: false")
    scene.assert_committed([1])


def test_a_record_is_copied_whole(scene):
    scene.run("whole_record")
    full, tombstone = scene.world.read("out")
    assert (full.key(), full.value(), full.timestamp()[1]) == (b"k", b"a\0b", 1700000000000)
    assert full.headers() == [("h", b"a\0b"), ("null", None)]
    assert (tombstone.key(), tombstone.value()) == (b"", None)
