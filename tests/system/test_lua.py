"""The `lua` step and the expression helpers. Each table of cases goes through one run."""

import datetime
import json
import uuid

import pytest

pytest_plugins = ["sites"]

BODY = r'{ "a": 1.10, "big": 12345678901234567890123, "s": "\u00e9", "z": null, "o": {"k" : 1e2}, "l": [3, 1.0,2] }'


def edited(old, new):
    assert BODY.count(old) == 1
    return BODY.replace(old, new)


EDITS = {
    "local x = body.o.k + body.l[1] + body.a": BODY,
    "for _, v in pairs(body) do local x = v end": BODY,
    "body.a = body.a; body.big = body.big": BODY,
    "body.a = 2": edited("1.10", "2"),
    "body.z = false": edited("null", "false"),
    "body.a = null": edited("1.10", "null"),
    "body.z = nil": edited(' "z": null,', ""),
    "body.a = nil": edited(' "a": 1.10, ', ""),
    "body.l = nil": edited(', "l": [3, 1.0,2]', ""),
    "body.absent = nil": BODY,
    "body.new = 1; body.new = nil": BODY,
    "body.new = 1; body.new = nil; body.new = 2": edited("2] }", '2],"new":2 }'),
    "body.y = body.o; body.x = body.big": edited("2] }", '2],"y":{"k" : 1e2},"x":12345678901234567890123 }'),
    "local o = body.o; o.k = 'a\"b'": edited("1e2", r'"a\"b"'),
    "body.o.k = nil": edited('{"k" : 1e2}', "{}"),
    "body.o = {}; body.o.n = array()": edited('{"k" : 1e2}', '{"n":[]}'),
    "body.l[2] = 5": edited("1.0,", "5,"),
    "body.l[2] = nil": edited("1.0,", "null,"),
    "body.l[#body.l + 1] = {n = 1}": edited("2] }", '2,{"n":1}] }'),
    "table.insert(body.l, 1, 0)": edited("[3, 1.0,2]", "[0, 3,1.0,2]"),
    "table.remove(body.l)": edited("1.0,2]", "1.0]"),
    "table.remove(body.l, 1)": edited("[3, 1.0,2]", "[1.0, 2]"),
    "table.remove(body.l); table.insert(body.l, 9)": edited("1.0,2]", "1.0,9]"),
    "while #body.l > 0 do table.remove(body.l) end": edited("[3, 1.0,2]", "[]"),
    "table.sort(body.l)": edited("[3, 1.0,2]", "[1.0, 2,3]"),
    "for k in pairs(body) do body[k] = nil end": "{ }",
    "body = {b = body.a, a = body.l}": '{"a":[3, 1.0,2],"b":1.10}',
    "body = body.o; body.j = 1": '{"k" : 1e2,"j":1}',
    "body = 'text'": '"text"',
    "body = nil": None,
    "raw = '[1]'; body[2] = 2": "[1,2]",
    "body.a = 2; raw = raw .. '!'": edited("1.10", "2") + "!",
    "body.a = 2; local text = raw; body.a = body.a + 1": edited("1.10", "3"),
    "body.a = 2; local text = raw; body.a = 1.10": BODY,
    "body.a = 2; if body.a then return end; body.a = 3": edited("1.10", "2"),
    "local function twice(n) return 2 * n end; body.a = twice(body.l[1])": edited("1.10", "6"),
}
FAULTS = {
    "body.l[9] = 1": "no place for 9",
    "body.o[1] = 1": "keys are strings",
    "body.absent.k = 1": "nil",
    "body.o.k = body.o": "holds itself",
    "body.a = 0 / 0": "JSON cannot hold",
    "body.a = len": "not data",
    "body.a = {1, k = 2}": "both names and numbers",
    r"body.a = '\xff'": "UTF-8",
    "meta.id = 1": "cannot be changed",
    "string.upper = nil": "cannot be changed",
    "assert(false, 'my own words')": "my own words",
}
HELPERS = {
    "has(body.a)": "true",
    "has(body.absent)": "false",
    "has(body.absent.deeper)": "false",
    "has(body, 'z')": "true",
    "has(body, 'absent')": "false",
    "has(body.l, 3)": "true",
    "has(body.l, 4)": "false",
    "has(body.absent, 'k')": "false",
    "has({k = false}, 'k')": "true",
    "has(headers, 'absent')": "false",
    "array(len(body), len(body.l), len(body.absent), len('abc'), len({a = 1, b = 2}), len(array()))": "[6,3,0,3,2,0]",
    "array()": "[]",
    "{}": "{}",
    "array(1, nil, null, 'x', array(), nil)": '[1,null,null,"x",[],null]',
    "{k = null}": '{"k":null}',
    "decimal('0.1') + decimal('0.2')": "0.3",
    "decimal(body.a) * 3": "3.30",
    "1 - decimal(body.a)": "-0.10",
    "-decimal('0.05')": "-0.05",
    "body.big + 1": "12345678901234567890124",
    "decimal(body.o.k)": "100",
    "decimal('1.5e-3')": "0.0015",
    "decimal('10.00') / 4": "2.50",
    "decimal(2) / 3": "0.666666666666666667",
    "decimal('2.675'):round(2)": "2.68",
    "decimal('-2.5'):round()": "-3",
    "decimal('-0.001'):round(2)": "0.00",
    "decimal(5):round(2)": "5.00",
    "array(decimal('1.0') == decimal(1), decimal('1.5') < 2, 2 <= decimal('2.0'))": "[true,true,true]",
    "body.big > 0": "true",
    "'EUR ' .. decimal('1.50')": "EUR 1.50",
    "tonumber(decimal('1.5')) * 2 == 3": "true",
    "type(decimal(1)) .. type(body.l)": "numbertable",
    "json.encode({b = 'é\\n', a = array(1)})": r'{"a":[1],"b":"é\n"}',
    "json.encode('x')": '"x"',
    "json.encode(nil)": "null",
    "json.encode(body)": BODY,
    "json.decode('{\"n\": [1.10]}').n[1]": "1.10",
    "json.decode(json.encode(body)).big": "12345678901234567890123",
    "json.decode('null') == nil": "true",
    "env.GREETING": "hello",
}
HELPER_FAULTS = {
    "decimal('1,5')": '"1,5" is not a decimal',
    "decimal('')": "is not a decimal",
    "decimal(body.absent)": '"nil" is not a decimal',
    "decimal(true)": "is not a decimal",
    "decimal(1) / 0": "divided by zero",
    "body.big * body.big": "more than 38 digits",
    "decimal(1):round(-1)": "places must be",
    "json.decode('{')": "JSON",
    "len(5)": "length",
}


def outcomes(site, cases, step_for):
    """What each case sends, or else its error."""
    branches = "".join(f"\n      {number}: {json.dumps(step_for(case))}" for number, case in enumerate(cases))
    site.run(
        f"""
steps:
  - set: {{vars.case: body, raw: env.BODY}}
  - switch: vars.case
    cases:{branches}
undo: true
catch:
  - send: out
    value: '"error: " .. error.message'
""",
        *range(len(cases)),
    )
    return dict(zip(cases, site.raws(), strict=True))


@pytest.fixture
def site(sqlite_site):
    sqlite_site.env.update(BODY=BODY, GREETING="hello")
    return sqlite_site


def as_statement(code):
    return [{"lua": code}, {"send": "out"}]


def as_value(expression):
    return [{"send": "out", "value": expression}]


def test_an_edit_changes_only_its_own_bytes(site):
    assert outcomes(site, EDITS, as_statement) == EDITS


def test_helpers(site):
    assert outcomes(site, HELPERS, as_value) == HELPERS


@pytest.mark.parametrize(("faults", "step_for"), [(FAULTS, as_statement), (HELPER_FAULTS, as_value)])
def test_a_mistake_fails_the_message_with_its_cause(site, faults, step_for):
    texts = outcomes(site, faults, step_for)
    assert {
        case: text for case, text in texts.items() if not text.startswith("error: ") or faults[case] not in text
    } == {}


def test_now_is_the_time_in_utc_and_every_uuid_is_new(site):
    site.env["TZ"] = "XXX-9"
    began = datetime.datetime.now(datetime.UTC) - datetime.timedelta(milliseconds=1)
    site.run("steps: [{send: out, value: 'array(now(), uuid(), uuid())'}]", *range(100))
    rows = site.bodies()
    assert all(began <= datetime.datetime.fromisoformat(row[0]) <= datetime.datetime.now(datetime.UTC) for row in rows)
    ids = {uuid.UUID(text) for row in rows for text in row[1:]}
    assert (len(ids), {each.variant for each in ids}) == (200, {uuid.RFC_4122})


def test_lua_edits_the_key_the_headers_and_vars_which_no_other_message_sees(site):
    site.run(
        """
        steps:
          - set: {headers.kept: 1, headers.gone: 2, vars.gone: 3, vars.list: array(1)}
          - lua: |
              -- A comment ends at its line.
              key = "k" .. body
              headers.gone, headers["x-new"] = nil, headers.kept + 1
              vars.gone, vars.runs = nil, (vars.runs or 0) + 1
              table.insert(vars.list, body)
          - send: out
            value: array(vars.gone, vars.runs, vars.list)
          - lua: key = nil; headers = {only = true}
          - send: out
        """,
        7,
        8,
    )
    assert [(each.key, each.headers, each.raw) for each in site.queue("out")] == [
        row
        for n in (7, 8)
        for row in [(f"k{n}", {"kept": "1", "x-new": "2"}, f"[null,1,[1,{n}]]"), (None, {"only": "true"}, str(n))]
    ]


def test_variables_that_lua_leaves_alone_keep_their_digits(site):
    site.run(
        """
        steps:
          - set: {vars.price: body.price, vars.rate: body.rate}
          - lua: vars.other = 1
          - sql: INSERT INTO marks VALUES (:vars.other)
          - send: out
            value: vars.price
          - send: out
            value: vars.rate
        """,
        '{"price": 1.50, "rate": 1.5000}',
    )
    assert site.raws() == ["1.50", "1.5000"]


def test_lua_edits_a_text_body(site):
    site.run("input: {receive: in, format: text}\nsteps: [lua: 'body = body:upper()', send: out]", "not {json")
    assert site.raws() == ["NOT {JSON"]


def test_an_endless_loop_fails_only_its_message(site):
    site.run("steps: [lua: while body == 1 do end, send: out]", 1, 2)
    assert (site.bodies(), site.bodies("in-dlt")) == ([2], [1])


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("total = 1", "total"),
        ("assert(decimal(body.a) == 0)", "never equals a plain number"),
        ("assert(body.z == null)", "Compare with nil"),
        ("body.status = PAID", "PAID"),
        ("body.t = os.time()", "os"),
        ("body.a = ", "flows.yaml:"),
    ],
)
def test_a_mistake_that_can_be_seen_at_load_is_refused(site, code, complaint):
    assert complaint in site.refusal(f"steps: [lua: '{code}']")


def test_lua_in_a_long_loop_does_not_pay_for_variables_that_it_leaves_alone(site):
    count = 5000
    site.run(
        """
        steps:
          - set: {vars.rows: body.rows, vars.total: 0}
          - each: vars.rows
            as: row
            do:
              - lua: vars.total = vars.total + vars.row.n
          - send: out
            value: vars.total
        """,
        {"rows": [{"n": n, "padding": "x" * 50} for n in range(count)]},
    )
    assert (site.causes(), site.bodies()) == ([], [sum(range(count))])
