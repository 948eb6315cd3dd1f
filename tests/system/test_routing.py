"""`switch`, `each`, `stop`, `do`, and several inputs on one flow."""

import contextlib
import http.client

pytest_plugins = ["sites"]


def test_switch_takes_one_case_by_text_or_else_the_default(sqlite_site):
    """App Connect's Route node, with its Default terminal."""
    kinds = ["paid", "PAID", 1, "1", True, False, "", "nil", None, 2.5, {"paid": 1}]
    sqlite_site.run(
        """
        steps:
          - switch: body.kind
            cases:
              paid: [set: {vars.case: 1}]
              1: [set: {vars.case: 2}]
              true: [set: {vars.case: 3}]
              false: [set: {vars.case: 4}]
              "": [set: {vars.case: 5}]
              nil: [set: {vars.case: 6}]
              2.5: []
            default: [set: {vars.case: 0}]
          - send: out
            value: vars.case or -1
        """,
        *({"kind": kind} for kind in kinds),
    )
    assert sqlite_site.bodies() == [1, 0, 2, 2, 3, 4, 5, 6, 0, -1, 0]


def test_a_message_that_matches_nothing_goes_on_and_check_says_so(sqlite_site):
    """App Connect's Filter drops a message at an unwired terminal, also for Unknown."""
    flow = """
        steps:
          - switch: body.kind
            cases: {paid: [stop]}
          - if: body.flag
            then: [stop]
          - send: out
        """
    (warning,) = sqlite_site.check(flow)["warnings"]
    assert "no default" in warning
    passing = [{}, {"kind": "other", "flag": None}, {"flag": False}]
    sqlite_site.run(flow, *passing, {"kind": "paid"}, {"flag": 0})
    assert sqlite_site.bodies() == passing


def test_a_default_among_the_cases_is_refused(sqlite_site):
    assert "default is among" in sqlite_site.refusal("steps: [{switch: body, cases: {a: [], default: []}}]")


def test_each_starts_every_element_from_the_same_message_and_numbers_its_id(sqlite_site):
    raw = '{"items": [{"price":  1.10}, "text", null, [2]]}'
    sqlite_site.run(
        """
        steps:
          - set: {headers.id: '"m"', vars.count: 0}
          - each: body.items
            do:
              - send: out
              - set: {headers.stale: 1, key: 1, vars.count: vars.count + 1}
          - send: out
            headers: {count: vars.count}
        """,
        raw,
    )
    assert [(each.raw, each.key, each.headers) for each in sqlite_site.queue("out")] == [
        ('{"price":  1.10}', None, {"id": "m-1"}),
        ('"text"', None, {"id": "m-2"}),
        ("null", None, {"id": "m-3"}),
        ("[2]", None, {"id": "m-4"}),
        (raw, None, {"id": "m", "count": "4"}),
    ]


def test_each_nests_and_as_leaves_the_body_alone(each_site):
    each_site.run(
        """
        steps:
          - set: {headers.id: body.id}
          - each: body.boxes
            as: box
            do:
              - each: vars.box.items
                as: item
                do:
                  - sql: INSERT INTO marks VALUES (:headers.id || :body.id || :vars.box.name || :vars.item)
        """,
        {"id": "o", "boxes": [{"name": "A", "items": ["x", "y"]}, {"items": []}, {"name": "C", "items": ["z"]}]},
    )
    assert each_site.marks() == ["o-1-1oAx", "o-1-2oAy", "o-3-1oCz"]


def test_all_elements_share_one_transaction_and_only_an_array_will_do(each_site):
    each_site.run(
        """
        steps:
          - each: body.ids
            do:
              - send: out
              - sql: INSERT INTO accounts VALUES (:body, 0)
        """,
        *({"ids": ids} for ids in [[3, 4], [5, 1, 6], [], None, "78", {"a": 9}, [7]]),
    )
    assert (each_site.bodies(), len(each_site.balances())) == ([3, 4, 7], 5)
    assert each_site.codes() == ["23505", "missing-field", "expression", "expression"]


def test_stop_ends_the_whole_message_from_any_depth_and_commits_what_was_done(each_site):
    each_site.run(
        """
        steps:
          - each: body
            do:
              - sql: INSERT INTO marks VALUES (:body)
              - do:
                  - switch: body
                    cases: {2: [stop]}
                    default: []
          - send: out
        """,
        [1, 2, 3],
        [4],
    )
    assert (each_site.marks(), each_site.bodies(), each_site.raws("in")) == (["1", "2", "4"], [[4]], [])


def test_steps_run_in_written_order_and_a_later_one_only_if_the_earlier_succeeded(sqlite_site):
    """What App Connect needs a FlowOrder node for."""
    sqlite_site.run(
        """
        steps:
          - each: array(body)
            do:
              - set: {body: body * 10}
              - {file: order.txt, transaction: commit}
              - if: body == 20
                then: [throw: refused]
          - {file: order.txt, transaction: commit}
        """,
        1,
        2,
    )
    assert (sqlite_site.folder / "order.txt").read_text().split() == ["10", "1", "20"]


def test_several_inputs_have_their_own_order_formats_and_dead_letters_and_share_dedupe(each_site):
    each_site.write("""
        input:
          - receive: left
          - {receive: right, format: text}
        retry: {attempts: 1}
        steps:
          - dedupe: raw
          - if: raw:find("bad")
            then: [throw: refused]
          - send: from-{{ meta.topic }}
            value: type(body) .. " " .. raw
          - file: all.txt
        """)
    each_site.send(*range(100), '"bad left"', 1000, queue="left")
    each_site.send(*range(100, 200), "bad right", 1000, queue="right")
    each_site.drain()
    left, right = each_site.raws("from-left"), each_site.raws("from-right")
    assert (left[:100], right[:100]) == ([f"number {n}" for n in range(100)], [f"string {n}" for n in range(100, 200)])
    assert left[100:] + right[100:] in (["number 1000"], ["string 1000"])
    assert (each_site.raws("left-dlt"), each_site.raws("right-dlt")) == (['"bad left"'], ["bad right"])
    assert sorted(map(int, (each_site.folder / "all.txt").read_text().split())) == [*range(200), 1000]


def test_a_route_and_a_queue_share_steps_and_a_waiting_queue_holds_up_no_request(each_site):
    address = each_site.listen()
    each_site.write("""
        input:
          - receive: in
          - http: POST /marks
        retry: {attempts: 2, backoff: 1h}
        steps:
          - sql: INSERT INTO marks VALUES (:body)
          - if: body == 2
            then: [throw: refused]
          - reply: 201
        """)
    each_site.send(1, 2)
    each_site.start().wait_ready().wait_for_log("attempt 1 of 2 failed")
    with contextlib.closing(http.client.HTTPConnection(address, timeout=20)) as client:
        client.request("POST", "/marks", "3")
        assert client.getresponse().status == 201
    assert (each_site.marks(), each_site.bodies("in")) == (["1", "3"], [2])


def test_no_input_or_the_same_one_twice_is_refused(sqlite_site):
    assert "from 1 to 64 inputs" in sqlite_site.refusal("input: []\nsteps: [stop]")
    assert "receive in twice" in sqlite_site.refusal("input: [receive: in, receive: in]\nsteps: [stop]")
