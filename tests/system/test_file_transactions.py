"""Each record of a file takes effect once, through kills and takeovers; with `transaction: file`, all or none do."""

import re
import signal
from pathlib import Path

import pytest

from testbed.process import txflow_program

pytest_plugins = ["desks"]

TABLE = "CREATE TABLE loaded (n int CHECK (n > 0), line int)"
INSERT = """sql: "INSERT INTO loaded VALUES (:body.n, :meta.line)" """
SUMMARY = "SELECT count(*), count(DISTINCT n), min(line - n), max(line - n) FROM loaded"
# Makes a load last long enough to be interrupted, on any machine.
DAWDLE = "lua: for _ = 1, 10000 do end"
# A few hundred such rows are more than txflow holds in memory before it writes them.
WIDE = "x" * 10_000


def flows(world, transaction, *steps, form="csv", keys=""):
    return world.flow_file(f"""
        flows:
          @load:
            input: {{files: in/*, format: {form}, transaction: {transaction}, settle: 0s, done: done, failed: failed}}
            retry: {{attempts: 2, backoff: 1ms}}
            {keys}
            steps:
              - {(chr(10) + " " * 14 + "- ").join(steps)}
        """)


def csv_of(numbers, padding=""):
    return "n,note\r\n" + "".join(f'{number},"é, {padding}"\r\n' for number in numbers)


def queued(desk, file):
    return desk.command("tail", file, "db", "out", "--drain").stdout.split()


@pytest.mark.long
@pytest.mark.parametrize("form", ["csv", "json"])
def test_records_are_resumed_once_after_kills(either_desk, form):
    desk, count = either_desk, 10_000
    desk.sql(TABLE)
    numbers = range(1, count + 1)
    desk.deliver("in/a", csv_of(numbers) if form == "csv" else "\n" + "".join(f'{{"n": {n}}}\n' for n in numbers))
    file = flows(desk, "record", DAWDLE, INSERT, form=form, keys="batch: {max_messages: 100}")
    for goal in [1, 1000, 2000, 3000]:
        txflow = desk.start(file)
        txflow.wait_until("more rows", lambda goal=goal: desk.count("loaded") >= goal, interval=0.005)
        txflow.kill()
        assert goal > 1 or desk.count("loaded") < count
    desk.drain(file)
    assert desk.sql(SUMMARY) == [(count, count, 1, 1)]
    assert (desk.listing("done"), desk.dead_letters()) == (["a"], [])


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_whole_file_that_is_interrupted_leaves_nothing_and_is_loaded_again(either_desk, stop):
    desk, count = either_desk, 1200
    desk.sql(TABLE)
    desk.deliver("in/a", csv_of(range(1, count + 1), WIDE))
    # The line is logged once the first rows have gone to the database, and the later ones then crawl.
    announce = "{if: meta.line == 2, then: [log: under way]}"
    crawl = "{if: env.CRAWL == 'yes' and meta.line > 400, then: [lua: 'for _ = 1, 2e6 do end']}"
    file = flows(desk, "file", "dedupe: body.n", INSERT, "{send: out, value: body.n}", announce, crawl)
    txflow = desk.start(file, env={"CRAWL": "yes"})
    txflow.wait_for_log("under way")
    getattr(txflow, stop)()
    assert txflow.status == {"kill": -signal.SIGKILL, "terminate": 0}[stop]
    assert (desk.count("loaded"), queued(desk, file), desk.listing("in")) == (0, [], ["a"])
    desk.drain(file, env={"CRAWL": "no"})
    assert desk.sql(SUMMARY) == [(count, count, 1, 1)]
    assert queued(desk, file) == [str(number) for number in range(1, count + 1)]


@pytest.mark.parametrize("new_count", [10, 700], ids=["shorter", "longer"])
@pytest.mark.parametrize("transaction", ["record", "file"])
def test_a_file_that_is_overwritten_while_it_is_read(desk, transaction, new_count):
    desk.sql(TABLE)
    path, new_numbers = desk.deliver("in/a", csv_of(range(1000, 1600), WIDE)), range(5000, 5000 + new_count)
    announce = "{if: body.n == '1000', then: [log: under way]}"
    crawl = "{if: tonumber(body.n) < 5000, then: [lua: 'for _ = 1, 2e5 do end']}"
    txflow = desk.start(flows(desk, transaction, INSERT, announce, crawl, keys="batch: {max_messages: 50}"))
    txflow.wait_for_log("under way")
    txflow.freeze()
    path.write_text(csv_of(new_numbers, WIDE))
    txflow.thaw()
    txflow.wait_until("the file to move", lambda: desk.listing("done"), 15)
    assert desk.column("SELECT n FROM loaded WHERE n >= 5000 ORDER BY n") == list(new_numbers)
    assert transaction == "record" or desk.count("loaded WHERE n < 5000") in {0, 600}
    assert desk.dead_letters() == []


@pytest.mark.parametrize("bad_row", ["-1,x", "1", "13013,x"], ids=["constraint", "malformed", "thrown"])
def test_one_bad_row_takes_back_rows_sends_and_claims_and_is_named(either_desk, bad_row):
    desk, count = either_desk, 600
    desk.sql(TABLE)
    rows = csv_of(range(1, count + 1), WIDE).splitlines(keepends=True)
    refuse = "{if: body.n == '13013', then: [throw: unlucky]}"
    file = flows(desk, "file", "dedupe: body.n", INSERT, "{send: out, value: body.n}", refuse)
    desk.deliver("in/a", "".join([*rows[:550], bad_row + "\r\n", *rows[550:]]))
    desk.drain(file)
    assert (desk.count("loaded"), queued(desk, file), desk.listing("failed")) == (0, [], ["a"])
    ((_, error),) = desk.dead_letters()
    assert "line 551:" in error
    desk.deliver("in/a", "".join(rows))
    desk.drain(file)
    assert desk.sql(SUMMARY) == [(count, count, 1, 1)]
    assert len(queued(desk, file)) == count


def test_a_bad_row_in_a_plain_load_is_named(either_desk):
    either_desk.sql(TABLE)
    either_desk.deliver("in/a", csv_of([*range(1, 70_000), -1, *range(70_000, 71_000)]))
    either_desk.drain(flows(either_desk, "file", INSERT))
    ((_, error),) = either_desk.dead_letters()
    assert "line 70001:" in error and either_desk.count("loaded") == 0


def test_a_whole_file_skips_repeats_within_it_and_from_earlier_files(either_desk):
    either_desk.sql(TABLE)
    file = flows(either_desk, "file", "dedupe: body.n", INSERT)
    for numbers in [[1, 2, 1], [*range(2, 600), 5, 599]]:
        either_desk.deliver("in/a", csv_of(numbers, WIDE))
        either_desk.drain(file)
    assert either_desk.column("SELECT n FROM loaded ORDER BY n") == list(range(1, 600))


def test_a_caught_row_does_not_fail_its_file(either_desk):
    either_desk.sql(TABLE)
    either_desk.deliver("in/a", csv_of([1, -2, 3]))
    catch = "{undo: true, try: [" + INSERT + "], catch: [{send: out, value: meta.line}]}"
    file = flows(either_desk, "file", catch)
    either_desk.drain(file)
    assert (either_desk.column("SELECT n FROM loaded ORDER BY n"), queued(either_desk, file)) == ([1, 3], ["3"])


def test_failure_steps_see_the_file_and_the_line(either_desk):
    either_desk.sql(TABLE)
    either_desk.sql("CREATE TABLE rejected (file text, error text)")
    either_desk.deliver("in/a", csv_of([1, -2, 3]))
    failure = """failure: [sql: "INSERT INTO rejected VALUES (:meta.file, :error.message)"]"""
    either_desk.drain(flows(either_desk, "file", INSERT, keys=failure))
    ((name, error),) = either_desk.sql("SELECT * FROM rejected")
    assert (name, error[:7], either_desk.count("loaded"), either_desk.listing("failed")) == ("a", "line 3:", 0, ["a"])


@pytest.mark.parametrize("transaction", ["record", "file"])
def test_rows_go_to_kafka_once(world, transaction):
    world.sql(TABLE)
    world.topic("out")
    (world.folder / "in").mkdir()
    (world.folder / "in/a").write_text(csv_of([*range(1, 600), -1], WIDE))
    (world.folder / "in/b").write_text(csv_of(range(600, 1200), WIDE))
    file = flows(world, transaction, INSERT, "{send: @out, value: body.n}")
    txflow = world.start(file)
    txflow.wait_for_log(r'(finished|gave up) "in/a"')
    txflow.kill()
    world.drain(file)
    assert world.bodies("out") == list(range(1 if transaction == "record" else 600, 1200))


@pytest.mark.parametrize("transaction", ["record", "file"])
def test_memory_does_not_grow_with_the_file(either_desk, transaction):
    desk = either_desk
    desk.sql("CREATE TABLE loaded (n int, line int)")
    txflow = desk.start(flows(desk, transaction, INSERT, "{send: out, value: body.n}"))
    peaks = []
    for name, count in [("small", 10_000), ("large", 40_000)]:
        desk.deliver(f"in/{name}", csv_of(range(count), "x" * 2000))
        txflow.wait_for_log(f'finished "in/{name}"', 60)
        peaks.append(int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{txflow.pid}/status").read_text())[1]) / 1024)
    assert desk.count("loaded") == 50_000
    # A sanitizer holds on to freed memory.
    assert peaks[1] - peaks[0] < 25 or b"__asan_init" in txflow_program().read_bytes(), peaks


def test_a_second_instance_stands_by_and_takes_over_in_the_middle_of_a_file(either_desk):
    desk, count = either_desk, 10_000
    desk.sql(TABLE)
    file = flows(desk, "record", DAWDLE, INSERT, keys="batch: {max_messages: 100}")
    first = desk.start(file).wait_ready()
    second = desk.start(file).wait_ready()
    assert "standing by" in second.log
    desk.deliver("in/a", csv_of(range(1, count + 1)))
    first.wait_until("some rows", lambda: desk.count("loaded"), interval=0.005)
    first.kill()
    second.wait_until("the file to move", lambda: desk.listing("done"), 30)
    assert desk.sql(SUMMARY) == [(count, count, 1, 1)]
