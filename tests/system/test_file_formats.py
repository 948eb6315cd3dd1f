"""A file as a spreadsheet or Windows saves it gives the rows of a clean one, or a message that names the cause."""

import codecs
import json

import pytest

pytest_plugins = ["desks"]

CLEAN = 'id,name,note\n1,Zoë,"a, b"\n2,Bo,"say ""hi"""\n3,Cy,\n'
ROWS = [
    {"id": "1", "name": "Zoë", "note": "a, b"},
    {"id": "2", "name": "Bo", "note": 'say "hi"'},
    {"id": "3", "name": "Cy", "note": None},
]
SEMICOLONS = 'id;name;note\r\n1;Zoë;a, b\r\n2;Bo;"say ""hi"""\r\n3;Cy;\r\n'
TABS = SEMICOLONS.replace(";", "\t")
SAME_ROWS = {
    "clean": (CLEAN, ""),
    "byte-order mark": ("\ufeff" + CLEAN, ""),
    "byte-order mark before a quote": ('\ufeff"id"' + CLEAN[2:], ""),
    "CRLF": (CLEAN.replace("\n", "\r\n"), ""),
    "CR": (CLEAN.replace("\n", "\r"), ""),
    "CRCRLF": (CLEAN.replace("\n", "\r\r\n"), ""),
    "no last break": (CLEAN[:-1], ""),
    "end mark": (CLEAN + "\x1a", ""),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n\n  \n"), ""),
    "empty rows": (",,\n" + CLEAN.replace("\n", '\n,,\n"","",""\n'), ""),
    "trailing delimiters": (CLEAN.replace("\n", ",,\n"), ""),
    "trailing delimiters on rows only": ("id,name,note\n" + CLEAN[13:].replace("\n", ",\n"), ""),
    "an empty first column": ("".join(f",{line}\n" for line in CLEAN.splitlines()), ""),
    "spaces in the header": (CLEAN.replace("id,name,note", 'id, name ," note"'), ""),
    "semicolons": (SEMICOLONS, "delimiter: ';'"),
    "sep=": ("sep=;\r\n" + SEMICOLONS, "delimiter: ';'"),
    "tabs": (TABS, "delimiter: tab"),
    "marked UTF-8 called windows-1252": ("\ufeff" + CLEAN, "encoding: windows-1252"),
    "windows-1252": (CLEAN.encode("cp1252"), "encoding: windows-1252"),
    "UTF-16": (TABS.encode("utf-16"), "encoding: UTF-16, delimiter: tab"),
    "UTF-16, big-endian": (codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"), "encoding: UTF-16"),
}
REFUSED = {
    "semicolons": (SEMICOLONS, "", 'delimiter ";"'),
    "quoted semicolons": ('"id";"name"\n"1";"Bo"\n', "", 'delimiter ";"'),
    "tabs": (TABS, "", "delimiter tab"),
    "commas": (CLEAN, "delimiter: ';'", 'delimiter ","'),
    "sep= for another delimiter": ("sep=;\r\n" + SEMICOLONS, "", "delimiter"),
    "windows-1252": (CLEAN.encode("cp1252"), "", "windows-1252"),
    "UTF-16": (CLEAN.encode("utf-16"), "", "UTF-16"),
    "UTF-16 with no mark": (CLEAN.encode("utf-16-le"), "", "UTF-16"),
    "UTF-8 called UTF-16": (CLEAN.encode().ljust(100, b"\n"), "encoding: UTF-16", "UTF-16"),
    "a first byte that the encoding lacks": (b"\x81" + CLEAN.encode(), "encoding: windows-1252", "byte 1 "),
    "a title": ("Prices for March\n" + CLEAN, "", "first line"),
    "a title in a row of cells": ("Prices for March,,\n,,\n" + CLEAN, "", "first line"),
    "a column twice": ("id,name,id\n1,a,2\n", "", '"id" twice'),
    "a short row": (CLEAN + "4,Di\n", "", "line 5: malformed CSV: the row has 2 fields"),
    "a long row": (CLEAN + "4,Di,a,b\n", "", "line 5: malformed CSV: the row has 4 fields"),
    "an open quote": (CLEAN + '4,Di,"a\n5,Ed,b\n', "", "line 5: a quote is not closed"),
    "a stray quote": (CLEAN + '4,Di,5" disk\n', "", "line 5: malformed CSV: a quote"),
}


def load(desk, content, keys, value=":body"):
    desk.sql("CREATE TABLE loaded (line int, body text)")
    desk.deliver("in/data", content)
    flows = f"""
        flows:
          load:
            input: {{files: in/*, settle: 0s, done: done, failed: failed, {keys}}}
            steps:
              - sql: INSERT INTO loaded VALUES (:meta.line, {value})
        """
    desk.drain(desk.flow_file(flows))
    return desk.sql("SELECT line, body FROM loaded ORDER BY rowid")


def parsed(rows):
    return [(line, json.loads(body)) for line, body in rows]


@pytest.mark.parametrize("form", SAME_ROWS)
def test_csv_that_gives_the_same_rows(desk, form):
    content, options = SAME_ROWS[form]
    rows = load(desk, content, f"format: csv, csv: {{{options}}}")
    assert ([body for _, body in parsed(rows)], desk.dead_letters()) == (ROWS, [])


@pytest.mark.parametrize("form", REFUSED)
def test_csv_that_is_refused_with_its_cause(desk, form):
    content, options, cause = REFUSED[form]
    assert load(desk, content, f"format: csv, transaction: file, csv: {{{options}}}") == []
    errors = [error for _, error in desk.dead_letters()]
    assert len(errors) == 1 and cause in errors[0], errors
    assert desk.listing("failed") == ["data"]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_quoted_line_breaks_are_kept_and_counted(desk, line_break):
    content = 'id,note\n1,"a\n\nb"\n2,c\n'.replace("\n", line_break)
    expected = [(2, {"id": "1", "note": f"a{line_break * 2}b"}), (5, {"id": "2", "note": "c"})]
    assert parsed(load(desk, content, "format: csv")) == expected


def test_csv_values_stay_as_they_are_written(desk):
    content = 'code,"a ""b""",empty,quoted,path\n007,1.50,,""," C:\\new\t"\n'
    expected = {"code": "007", 'a "b"': "1.50", "empty": None, "quoted": "", "path": " C:\\new\t"}
    assert parsed(load(desk, content, "format: csv")) == [(2, expected)]


def test_csv_without_a_header(desk):
    rows = load(desk, "\ufeff1,a\n2,b,\n", "format: csv, csv: {header: false}")
    assert parsed(rows) == [(1, ["1", "a"]), (2, ["2", "b", None])]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
def test_rows_that_straddle_the_read_buffer(desk, encoding):
    notes = ["é😀\r\n" * (number % 50) + "." for number in range(4000)]
    content = "note\r\n" + "".join(f'"{note}"\r\n' for note in notes)
    rows = load(desk, content.encode(encoding), f"format: csv, csv: {{encoding: {encoding}}}", ":body.note")
    assert [note for _, note in rows] == notes


@pytest.mark.parametrize("content", ["", "\ufeff", "id,name", "id,name\r\n,\r\n"])
@pytest.mark.parametrize("transaction", ["record", "file"])
def test_a_file_with_no_rows_is_done(desk, transaction, content):
    assert load(desk, content, f"format: csv, transaction: {transaction}") == []
    assert (desk.listing("done"), desk.dead_letters()) == (["data"], [])


def test_bad_rows_become_dead_letters_that_name_their_line(desk):
    rows = load(desk, b'id,name\n1,a\n2\n3,caf\xe9\n4,x"y\n5,e\n', "format: csv", ":body.id")
    assert rows == [(2, "1"), (6, "5")]
    letters = desk.dead_letters()
    assert [value for value, _ in letters] == [b"2", b"3,caf\xe9", b'4,x"y']
    for line, (_, error) in enumerate(letters, 3):
        assert f"line {line}" in error


def test_rows_before_an_open_quote_are_kept_and_the_file_fails(desk):
    assert load(desk, 'id,name\n1,a\n2,"b\n3,c\n', "format: csv", ":body.id") == [(2, "1")]
    ((_, error),) = desk.dead_letters()
    assert "line 3: a quote is not closed" in error
    assert desk.listing("failed") == ["data"]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_json_lines(desk, line_break):
    content = '\ufeff{"n": 1.50}\n\n  \n{"n":\n{"n": "é"}'.replace("\n", line_break)
    assert load(desk, content, "format: json") == [(1, '{"n": 1.50}'), (5, '{"n": "é"}')]
    assert [value for value, _ in desk.dead_letters()] == [b'{"n":']


def test_json_lines_in_utf16_are_refused(desk):
    assert load(desk, '{"n": 1}\r\n'.encode("utf-16"), "format: json") == []
    ((_, error),) = desk.dead_letters()
    assert "UTF-16" in error


def test_a_json_document_over_several_lines_is_refused(desk):
    assert load(desk, json.dumps([{"tags": ["a"]}], indent=2), "format: json") == []
    ((_, error),) = desk.dead_letters()
    assert "line" in error


def test_text(desk):
    assert load(desk, '\ufeff a "b"\r\n\r\n{c\t\n', "format: text") == [(1, ' a "b"'), (3, "{c\t")]


def test_a_line_that_is_too_long_fails_the_rest_of_the_file(desk):
    assert load(desk, "a\n" + "x" * (17 << 20) + "\nb\n", "format: text") == [(1, "a")]
    ((_, error),) = desk.dead_letters()
    assert "line 2: a record is longer than 16 MB" in error


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("format: csv, csv: {delimiter: '::'}", "cannot be a delimiter"),
        ("format: csv, csv: {encoding: ansi}", "windows-1252"),
        ("csv: {delimiter: ';'}", "Add format: csv"),
        ("done: in", "directory that they are read from"),
        ("done: ./in/", "directory that they are read from"),
    ],
)
def test_bad_options_are_refused_at_load(desk, keys, complaint):
    result = desk.command("check", desk.flow_file(f"flows: {{a: {{input: {{files: in/*, {keys}}}, steps: [log: x]}}}}"))
    assert result.returncode == 2 and complaint in result.stderr, result.stderr
