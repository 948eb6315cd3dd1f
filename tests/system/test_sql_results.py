"""`into`, `rows_into` and `expect_rows`, and the `outbox` step."""

import json
import uuid

pytest_plugins = ["sites"]


def test_into_keeps_the_first_row_or_nil_and_rows_into_all_of_them(each_site):
    each_site.run(
        """
        steps:
          - set: {vars.first: '"stale"'}
          - sql: SELECT id, balance FROM accounts WHERE id >= :body.least ORDER BY id
            into: vars.first
            rows_into: body.rows
          - send: out
            value: array(vars.first, body.rows)
        """,
        *({"least": least} for least in (1, 3, 2)),
    )
    one, two = {"id": 1, "balance": 100}, {"id": 2, "balance": 100}
    assert each_site.bodies() == [[one, [one, two]], [None, []], [two, [two]]]


def test_a_result_sees_the_work_of_earlier_steps_and_earlier_messages(each_site):
    each_site.run(
        """
        steps:
          - sql: UPDATE accounts SET balance = balance - :body WHERE id = 1
          - sql: |
              UPDATE accounts SET balance = balance + :body WHERE id = 2;
              SELECT min(balance) AS low, max(balance) AS high FROM accounts;
            into: body
          - send: out
        """,
        10,
        500,
        20,
    )
    assert each_site.bodies() == [{"low": 90, "high": 110}, {"low": 70, "high": 130}]


def test_postgres_values_keep_their_types_and_digits(postgres_site):
    postgres_site.run(
        r"""
        steps:
          - sql: |
              SELECT 1.10 AS exact, 9223372036854775807 AS big, 0.5::float8 AS real, 'NaN'::numeric AS nan,
                '-Infinity'::float8 AS low, true AS yes, NULL AS nothing, '12' AS text, E'"é\n' AS "odd name",
                '{"a": [1.10]}'::jsonb AS document, '"s"'::json AS word, '\x00ff'::bytea AS bytes,
                date '2020-01-02' AS day
            into: body
          - send: out
        """,
        {},
    )
    assert postgres_site.raws() == [
        r'{"exact":1.10,"big":9223372036854775807,"real":0.5,"nan":"NaN","low":"-Infinity","yes":true,"nothing":null,'
        r'"text":"12","odd name":"\"é\n","document":{"a": [1.10]},"word":"s","bytes":"\\x00ff","day":"2020-01-02"}'
    ]


def test_sqlite_values_keep_their_types(sqlite_site):
    sqlite_site.run(
        """
        steps:
          - sql: SELECT 9223372036854775807 AS big, 0.1 AS real, NULL AS absent, '12' AS text, '' AS e, x'00ff' AS b
            into: body
          - send: out
        """,
        {},
    )
    assert sqlite_site.bodies() == [
        {"big": 2**63 - 1, "real": 0.1, "absent": None, "text": "12", "e": "", "b": r"\x00ff"}
    ]


def test_expect_rows_counts_rows_changed_or_returned(each_site):
    each_site.run(
        """
        steps:
          - sql: UPDATE accounts SET balance = balance + 1 WHERE id <= :body
            expect_rows: 1
          - sql: SELECT * FROM accounts
            expect_rows: 2
          - sql: INSERT INTO accounts VALUES (1, 0) ON CONFLICT DO NOTHING
            expect_rows: 0
          - sql: INSERT INTO marks VALUES ('a'), ('b') RETURNING name
            expect_rows: 2
            into: body
          - send: out
        """,
        0,
        1,
        2,
    )
    assert (each_site.bodies(), each_site.balances(), each_site.codes()) == ([{"name": "a"}], [101, 100], ["rows"] * 2)
    assert [cause.rpartition(" ")[2] for cause in each_site.causes()] == ["0", "2"]


def test_the_outbox_step_writes_a_row_that_shares_the_flows_fate(each_site):
    each_site.script(f"""
        CREATE TABLE outbox (id {"text" if each_site.is_sqlite else "uuid"} PRIMARY KEY, aggregatetype text NOT NULL,
          aggregateid text NOT NULL, type text NOT NULL, payload json, tenant integer)
        """)
    given = str(uuid.uuid4())
    raw = f'{{"id": "{given}", "price":  1.10}}'
    each_site.run(
        """
        steps:
          - outbox: outbox
          - set: {key: '"é"'}
          - {outbox: outbox, type: keyed}
          - outbox: outbox
            id: body.id
            key: 7
            aggregatetype: order
            type: priced-{{ body.price }}
            value: '{price = body.price}'
            columns: {tenant: 3}
        """,
        raw,
        raw,
    )
    keyed, plain, full = each_site.rows(
        "SELECT CAST(id AS text), aggregatetype, aggregateid, type, CAST(payload AS text), tenant "
        "FROM outbox ORDER BY type"
    )
    assert plain[1:] == ("main", str(uuid.UUID(plain[0])), "main", raw, None)
    assert keyed[1:] == ("main", "é", "keyed", raw, None)
    assert full == (given, "order", "7", "priced-1.10", '{"price":1.10}', 3)
    assert each_site.codes() == ["23505"]


def test_rows_of_the_outbox_step_reach_an_outbox_input(world):
    world.sql("CREATE TABLE outbox (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb)")
    world.topic("in")
    world.topic("out")
    world.produce("in", [{"n": n} for n in range(50)])
    world.drain(
        world.flow_file("""
        flows:
          @write:
            input: {receive: @in}
            steps: [{outbox: outbox, key: body.n % 2}]
          @relay:
            input: {outbox: outbox}
            steps: [send: @out]
        """)
    )
    published = sorted((json.loads(record.value())["n"], record.key()) for record in world.read("out"))
    assert published == [(n, b"%d" % (n % 2)) for n in range(50)]


def test_an_outbox_step_with_an_unusable_name_is_refused(sqlite_site):
    assert "not a plain table name" in sqlite_site.refusal("steps: [outbox: 'out box']")
    assert "cannot be a further column" in sqlite_site.refusal("steps: [{outbox: outbox, columns: {payload: 1}}]")
