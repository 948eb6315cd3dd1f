"""Expressions, `set`, `if`, `log` and the limits of the sandbox. One flow tries many cases, chosen by a header."""

import json
import re
import uuid
from datetime import datetime

from letters import cause_of, code_of, header
from world import Record

BODY = (
    r'{"n": 7, "price": 19.90, "big": 12345678901234567890123, "id": 9007199254740993, "name": "Zo\u00eb",'
    r' "nothing": null, "no": false, "items": [{"q": 1.0}, {"q": 2}], "none": [], "a": { "b" : 1e2 }, "digits": "12"}'
)


def try_cases(world, cases, text_format=False):
    """Each case is a body and steps. Gives the records sent and the dead letters, both by case number."""
    branches = "".join(
        f"\n              - {json.dumps({'if': f'headers.case == {str(number)!r}', 'then': steps})}"
        for number, (_, steps) in enumerate(cases)
    )
    world.topic("in")
    world.topic("out")
    world.produce("in", [Record(body, "k", {"case": str(number)}) for number, (body, _) in enumerate(cases)])
    flows = f"""
        flows:
          @main:
            input: {{receive: @in, format: {"text" if text_format else "json"}}}
            retry: {{attempts: 1}}
            steps:{branches}
        """
    world.drain(world.flow_file(flows), env={"REGION": "eu"}, seconds=45)
    return ({int(header(record, "case")): record for record in world.read(topic)} for topic in ("out", "in-dlt"))


def outcomes(world, cases, text_format=False):
    sent, letters = try_cases(world, cases, text_format)
    values = {number: record.value() and record.value().decode() for number, record in sent.items()}
    return [values[n] if n in sent else f"failed: {cause_of(letters[n])}" for n in range(len(cases))]


def evaluate(world, expressions, body=BODY):
    return outcomes(world, [(body, [{"send": "@out", "value": expression}]) for expression in expressions])


VALUES = {
    "body.n + 1": "8",
    "body.n - 2 - 1": "4",
    "-body.n % 3": "2",
    "body.n / 2": "3.5",
    "body.n * 2 / 7": "2",
    "body.n // 2": "3",
    "2 + 3 * body.n": "23",
    "0.1 + 0.2": "0.30000000000000004",
    "body.price": "19.90",
    "body.big": "12345678901234567890123",
    "body.id + 1": "9007199254740994",
    "body.id == 9007199254740992": "false",
    "body.a.b == 100": "true",
    "body.a": '{ "b" : 1e2 }',
    "body.name": "Zoë",
    "body.name .. '-' .. body.n": "Zoë-7",
    "body.name < 'a'": "true",
    "body.digits == 12": "false",
    "tonumber(body.digits) + 1": "13",
    "body.nothing == nil": "true",
    "body.nothing or 'default'": "default",
    "body.no or 0": "0",
    "0 and 'zero is true'": "zero is true",
    "not body.absent.deeper": "true",
    "body.name.first": None,
    "body.items[2].q": "2",
    "body.items[0]": None,
    "#body.items": "2",
    "len(body.none)": "0",
    "utf8.len(body.name)": "3",
    "body.name:upper()": "ZOë",
    "string.format('%.2f', body.price * 3)": "59.70",
    "math.floor(body.price)": "19",
    "{p = body.price, b = body.big}": '{"b":12345678901234567890123,"p":19.90}',
    "{i = body.items}": '{"i":[{"q": 1.0}, {"q": 2}]}',
    "{a = null, b = nil, c = array(), d = {}}": '{"a":null,"c":[],"d":{}}',
    "array(1, nil, 'x\\n')": '[1,null,"x\\n"]',
    "json.encode(body.name)": '"Zoë"',
    "json.decode('{\"a\": [1.10]}').a[1]": "1.10",
    "env.REGION": "eu",
    "env.TXFLOW_TEST_UNSET": None,
    "key .. meta.partition .. meta.attempt": "k01",
    "raw": BODY,
}


def test_expressions_give_their_values_with_or_without_a_shortcut(world):
    through_lua = [f"select(1, {expression})" for expression in VALUES]
    results = evaluate(world, [*VALUES, *through_lua])
    assert dict(zip([*VALUES, *through_lua], results, strict=True)) == {
        **VALUES,
        **dict(zip(through_lua, VALUES.values(), strict=True)),
    }


def test_a_number_keeps_its_digits_in_text(world):
    """Otherwise two long ids would make the same key."""
    forms = ["'' .. body.big", "tostring(body.big)", "key:sub(1, 0) .. body.big"]
    assert evaluate(world, forms) == ["12345678901234567890123"] * 3


def test_uuid_and_now_give_fresh_values(world):
    first, second, now = evaluate(world, ["uuid()", "uuid()", "now()"])
    assert uuid.UUID(first) != uuid.UUID(second)
    assert abs(datetime.fromisoformat(now).timestamp() - world.read("out")[2].timestamp()[1] / 1000) < 600


FAILURES = {
    "body.absent + 1": "absent",
    "body.absent <= 0": "compare nil",
    "body.digits < 13": "compare string",
    "body.n / 0": "inf",
    "body.n % 0": "n%+0",
    "{1, a = 2}": "both names and numbers",
    "{a = '\\xff'}": "not UTF-8",
    "json.decode('{')": "malformed JSON",
    "tostring": "not data",
    "(function() while true do end end)()": "more than a second",
    "(function() local s = 'x' while true do s = s .. s end end)()": "64 MB",
    "('x'):rep(1 << 40)": "too many",
    "(function() local function f() return 1 + f() end return f() end)()": "cannot evaluate",
    "(function() local t = {} t.t = t return t end)()": "holds itself",
    "(function() string.upper = nil end)()": "cannot be changed",
    "(function() body = 1 end)()": "cannot be changed",
    "(function() do local os end return os.time() end)()": 'unknown global "os"',
}


def test_an_expression_that_cannot_be_evaluated_fails_only_its_message(world):
    *results, last = evaluate(world, [*FAILURES, "('fine'):upper()"])
    pairs = zip(FAILURES.items(), results, strict=True)
    assert {source: result for (source, cause), result in pairs if not re.match(f"failed: .*{cause}", result)} == {}
    assert last == "FINE"


def test_a_pattern_that_backtracks_is_bounded_too(world):
    (result,) = evaluate(world, ["raw:find('.-a.-a.-a.-b')"], body="a" * 10_000)
    assert result.startswith("failed: cannot evaluate")


def test_the_sandbox_has_no_way_out(world):
    for name in ("os", "io", "require", "load", "dofile", "debug", "package", "pcall", "setmetatable", "_G", "_ENV"):
        flows = f"flows: {{main: {{input: {{receive: a}}, steps: [{{dedupe: {name}}}]}}}}"
        result = world.command("check", world.flow_file(flows))
        assert result.returncode == 2
        assert f'unknown global "{name}"' in result.stderr


# The body, what is set, and the body that results.
ASSIGNMENTS = [
    ('{ "a" : 1.50 ,\n"b":"\\u00e9", "c": 1E+2 }', {"body.b": "'x'"}, '{ "a" : 1.50 ,\n"b":"x", "c": 1E+2 }'),
    ('{"a":1.50}', {"body.b": "body.a", "body.c": "body.b * 2"}, '{"a":1.50,"b":1.50,"c":3}'),
    ("{}", {"body.a.b.c": "true"}, '{"a":{"b":{"c":true}}}'),
    ('{"a":1,"b":2,"c":3}', {"body.a": "nil", "body.c": "nil", "body.z": "nil"}, '{"b":2}'),
    ('{"a":1}', {"body.a": "nil"}, "{}"),
    ('{"a":1}', {"body.a": "null"}, '{"a":null}'),
    ('{"a":1,"a":2}', {"body.b": "body.a", "body.a": "nil"}, '{"b":2}'),
    ('{"\\u0061":1}', {"body.a": "body.a + 1"}, '{"\\u0061":2}'),
    ('{"a":[1,2]}', {"body.a[2]": "5", "body.a[3]": "6"}, '{"a":[1,5,6]}'),
    ("{}", {'body["x y"]': "'\"\\\\\\t\\1'"}, '{"x y":"\\"\\\\\\u0009\\u0001"}'),
    ('{"a":{"x":1.0}}', {"vars.old": "body.a", "body": "{}", "body.kept": "vars.old.x"}, '{"kept":1.0}'),
    ("{}", {"body.leaked": "vars.old"}, "{}"),
    ("{}", {"body": "'text'"}, '"text"'),
    ("not JSON", {"raw": "'{}'", "body.a": "1"}, '{"a":1}'),
    ("{}", {"key": "'new'", "headers.h": "key", "body.h": "headers.h"}, '{"h":"new"}'),
    ("{}", {"body": "nil"}, None),
    ('{"a":1}', {"body.a.b": "1"}, 'failed: cannot set body.a.b: what should hold "b" is not an object'),
    (None, {"body.a": "1"}, "failed: cannot set body.a: the message is a tombstone"),
]


def test_set_changes_only_what_it_names(world):
    cases = [(body, [{"set": assignments}, {"send": "@out"}]) for body, assignments, _ in ASSIGNMENTS]
    assert outcomes(world, cases) == [result for _, _, result in ASSIGNMENTS]


def test_if_takes_one_branch_and_goes_on(world):
    steps = [
        {"if": "body.x", "then": [{"set": {"vars.way": "'then'"}}], "else": [{"set": {"vars.way": "'else'"}}]},
        {"send": "@out", "value": "vars.way"},
    ]
    bodies = [{"x": True}, {"x": 0}, {"x": ""}, {"x": []}, {"x": False}, {"x": None}, {}, None]
    assert outcomes(world, [(body, steps) for body in bodies]) == ["then"] * 4 + ["else"] * 4


def test_throw_takes_back_what_the_message_has_sent(world):
    steps = [{"set": {"body.n": "body.n + 1"}}, {"send": "@out"}, {"throw": "n is {{ body.n }}, m is {{ body.m }}"}]
    sent, letters = try_cases(world, [('{"n": 1}', steps)])
    assert sent == {}
    assert (letters[0].value(), code_of(letters[0]), cause_of(letters[0])) == (
        b'{"n": 1}',
        "thrown",
        "n is 2, m is nil",
    )


def test_a_text_body_is_never_parsed(world):
    shout = [{"set": {"body": "body:upper() .. '\"'"}}, {"send": "@out"}]
    cases = [("{not json", shout), ('"quoted"', shout), ("", shout), ("{}", [{"set": {"body.a": "1"}}])]
    assert outcomes(world, cases, text_format=True) == [
        '{NOT JSON"',
        '"QUOTED""',
        '"',
        "failed: cannot set body.a: the body is text",
    ]


def test_log_prints_one_line_a_message_although_batches_run_again(world):
    world.sql("CREATE TABLE t (n int CHECK (n % 50 <> 49))")
    world.topic("in")
    world.produce("in", [{"n": n, "text": "a\nforged\x1b[2J\0é%s"} for n in range(200)])
    log = world.drain(
        world.flow_file("""
        flows:
          @main:
            input: {receive: @in}
            retry: {attempts: 1}
            steps:
              - log: saw {{ body.n }} <{{ body.text }}>
              - sql: INSERT INTO t (n) VALUES (:body.n)
        """)
    )
    lines = re.findall(r"saw (\d+) <(.*)>\n", log)
    assert [int(n) for n, _ in lines] == list(range(200))
    assert {text for _, text in lines} == {r"a\nforged\x1b[2J\x00é%s"}
