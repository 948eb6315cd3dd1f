"""The `file` step."""

import contextlib
import fcntl

from partner import Partner

pytest_plugins = ["sites"]


def test_a_line_appears_only_at_the_commit(each_site):
    """App Connect's FileOutput is never rolled back."""
    path = each_site.folder / "out.txt"
    path.write_text("earlier\n")
    with contextlib.closing(Partner().start()) as partner:
        partner.answer = partner.hold
        txflow = each_site.begin(
            f"""
            steps:
              - file: out.txt
              - http: {partner.url}/
              - if: body == 2
                then: [throw: refused]
            """,
            1,
            2,
            3,
        )
        txflow.wait_until("the call", lambda: partner.calls)
        assert path.read_text() == "earlier\n"
        partner.released.set()
        each_site.finish(txflow)
    assert path.read_text() == "earlier\n1\n3\n"


def test_each_value_is_one_line_in_the_order_of_the_steps(sqlite_site):
    sqlite_site.run(
        r"""
        steps:
          - file: out.txt
          - {file: out.txt, value: '"two\nlines"'}
          - {file: out.txt, value: '{text = "two\nlines"}'}
          - {file: out.txt, value: body.absent}
          - {file: out.txt, value: '""'}
        """,
        '{"price":  1.10}',
    )
    lines = ['{"price":  1.10}', "two lines", r'{"text":"two\nlines"}', "null", ""]
    assert (sqlite_site.folder / "out.txt").read_text().splitlines() == lines


def test_a_message_cannot_lead_a_path_out_of_its_folder(sqlite_site):
    inside = sqlite_site.folder / "out" / "inside"
    inside.mkdir(parents=True)
    names = ["..", ".", "", "../..", "inside/..", str(sqlite_site.folder), "inside\0", None, "absent", "x" * 300]
    sqlite_site.run("steps: [file: 'out/{{ body.name }}/lines.txt']", *({"name": name} for name in [*names, "inside"]))
    assert [letter["name"] for letter in sqlite_site.bodies("in-dlt")] == names
    assert list(sqlite_site.folder.rglob("lines.txt")) == [inside / "lines.txt"]


def test_a_missing_folder_that_the_flow_names_is_waited_for(sqlite_site):
    txflow = sqlite_site.begin("steps: [{try: [file: late/out.txt], undo: true, catch: []}]", 1, 2)
    txflow.wait_for_log("waiting at.*late/out.txt")
    (sqlite_site.folder / "late").mkdir()
    sqlite_site.finish(txflow)
    assert (sqlite_site.folder / "late" / "out.txt").read_text() == "1\n2\n"


def test_two_spellings_of_one_path_lose_and_repeat_no_line(sqlite_site):
    sqlite_site.run("steps: [file: out.txt, file: ./out.txt]", 1, 1)
    assert (sqlite_site.folder / "out.txt").read_text() == "1\n" * 4


def test_a_file_that_is_rotated_away_starts_again(sqlite_site):
    path = sqlite_site.folder / "out.txt"
    sqlite_site.run("steps: [file: out.txt]", 1, 2)
    rotated = path.rename(sqlite_site.folder / "out.1")
    sqlite_site.run("steps: [file: out.txt]", 1, 3)
    assert (rotated.read_text(), path.read_text()) == ("1\n2\n", "1\n3\n")


def test_committed_lines_that_a_kill_kept_from_the_file_are_written_at_the_next_start(each_site):
    path = each_site.folder / "out.txt"
    with path.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        txflow = each_site.begin("steps: [file: out.txt, send: out]", 1, 2)
        txflow.wait_until("the commit", lambda: len(each_site.raws()) == 2)
        txflow.kill()
    assert path.read_text() == ""
    each_site.drain()
    assert path.read_text() == "1\n2\n"


def test_lines_appear_exactly_once_through_kills(each_site):
    count = 4000
    paths = [each_site.folder / f"{n}.txt" for n in range(3)]
    each_site.write("batch: {max_messages: 10}\nsteps: [file: '{{ body % 3 }}.txt']")
    each_site.send(*range(count))

    def size():
        return sum(path.stat().st_size for path in paths if path.exists())

    whole = sum(len(f"{n}\n") for n in range(count))
    for _ in range(6):
        goal = min(size() + 200, whole)
        txflow = each_site.start()
        txflow.wait_until("more lines", lambda goal=goal: size() >= goal, interval=0.001)
        txflow.kill()
    each_site.drain()
    assert [path.read_text().split() for path in paths] == [[str(n) for n in range(i, count, 3)] for i in range(3)]
