"""CSV files as people save them."""

import pytest

from tests.support.drops import assert_delivers, delivered
from zipper_spark import ConfigError, SchemaError, SourceError

CLEAN = 'id,name,code\n1,"Ann, ""A"" \\",02\n2,"two\nlines",NA\n3,武汉,\n'
SEMICOLONS = CLEAN.replace(",", ";").replace("Ann;", "Ann,")
ROWS = [("1", 'Ann, "A" \\', "02"), ("2", "two\nlines", "NA"), ("3", "武汉", None)]
TEXT = "id string, name string, code string"


@pytest.fixture
def read(landed):
    return lambda content, **source: delivered(landed({"a.csv": content}, **source))


def cases(**named):
    return [pytest.param(*case, id=name) for name, case in named.items()]


@pytest.mark.parametrize(
    ("content", "source"),
    cases(
        clean=(CLEAN, {}),
        windows=("\ufeff" + CLEAN.replace("\n", "\r\n").replace("id,", '"id",'), {}),
        lf_in_the_last_line=(CLEAN.replace("\n", "\r\n")[:-2] + "\n", {}),
        old_mac=(CLEAN.replace("\n", "\r"), {}),
        padding=(CLEAN.replace("id,name", " ID , Name") + "\n,,\n  \n\x1a", {}),
        empty_rows_first=("\n,,\n" + CLEAN, {}),
        title=("Customers\n\n" + CLEAN, {"skip_rows": 1}),
        semicolons=(SEMICOLONS, {"options": {"sep": ";"}}),
        gbk=(CLEAN.encode("gbk"), {"options": {"encoding": "GBK"}}),
        utf16=(CLEAN.encode("utf-16"), {"options": {"encoding": "UTF-16"}}),
        no_header=(CLEAN.partition("\n")[2], {"options": {"header": "no"}, "schema": TEXT}),
    ),
)
def test_same_rows(read, content, source):
    delivery = read(content, **source)
    assert_delivers(delivery, ROWS, TEXT)
    assert not delivery.notes


@pytest.mark.parametrize(
    ("content", "note"),
    cases(
        semicolons=(SEMICOLONS.replace("id;name", '"id";"name"'), "separator ';'"),
        title_and_tabs=("Customers, all\n\n" + SEMICOLONS.replace(";", "\t"), "'\\t' and without the 1 row(s)"),
        title=("Customers,,\n" + CLEAN, "from 'Customers,,'"),
        sep_line=("sep=|\n" + SEMICOLONS.replace(";", "|"), "separator '|'"),
    ),
)
def test_only_reading_is_taken_with_a_note(read, content, note):
    delivery = read(content)
    assert_delivers(delivery, ROWS, TEXT)
    assert note in delivery.notes[0]


@pytest.mark.parametrize(
    ("content", "line_end", "name"),
    cases(
        carriage_return=('id,name\n1,"a\r"\n', "\n", "a\r"),
        line_feed=('id,name\r\n1,"a\n"\r\n', "\r\n", "a\n"),
        like_a_row=('id,name\n1,"a\nb, c"\n', "\n", "a\nb, c"),
    ),
)
def test_line_break_that_could_be_damage_loads_once_the_line_end_is_named(read, content, line_end, name):
    with pytest.raises(SourceError, match="lineSep"):
        read(content)
    assert_delivers(read(content, options={"lineSep": line_end}), [("1", name)], "id string, name string")


def test_replacement_character_loads_on_request(read):
    content = "id,name\n1,\ufffd\n"
    with pytest.raises(SourceError, match="replacement_characters"):
        read(content, options={"encoding": "UTF-8"})
    assert_delivers(read(content, replacement_characters=True), [("1", "\ufffd")], "id string, name string")


def test_schema_types_columns_by_name(read):
    delivery = read("name,ID,until\nAnn,02,9999-12-31\n", schema="id int, until date, fax int")
    assert_delivers(delivery, [("Ann", 2, "9999-12-31")], "name string, id int, until date")
    assert "names fax" in delivery.notes[0]


@pytest.mark.parametrize(
    ("options", "notes"), [({}, ["", None, "NA"]), ({"nullValue": "NA"}, ["", "", None])], ids=["quoted", "null_word"]
)
def test_empty_strings(read, options, notes):
    delivery = read('id,n,note\n1,"",""\n2,,\n3,,NA\n', empty_strings=True, schema="n int", options=options)
    rows = [(str(number), None, note) for number, note in enumerate(notes, 1)]
    assert_delivers(delivery, rows, "id string, n int, note string")


@pytest.mark.parametrize(
    ("content", "options", "name"),
    [
        ("id, name\n1,a\n", {}, "a"),
        ("id, name\n1, a\n", {"ignoreLeadingWhiteSpace": True}, "a"),
        ("id, name\n1, a\n", {"ignoreLeadingWhiteSpace": False}, " a"),
    ],
)
def test_what_is_in_doubt_loads_once_it_is_clear(read, content, options, name):
    assert_delivers(read(content, options=options), [("1", name)], "id string, name string")


@pytest.mark.parametrize(
    ("content", "source", "error", "message"),
    cases(
        no_key=("no;name\n1;a\n", {}, SourceError, "lacks the key 'id'.*seems to be ';'"),
        two_separators=("a|id|b;id\n1\n", {}, SourceError, "under both"),
        data_above_header=("1,a\nid,name\n2,b\n", {}, SourceError, "may be data.*skip_rows: 1"),
        second_header=(CLEAN + CLEAN, {}, SourceError, "header among its rows"),
        gbk=(CLEAN.encode("gbk"), {}, SourceError, "not UTF-8.*encoding"),
        utf16=(CLEAN.encode("utf-16"), {}, SourceError, "not UTF-8.*encoding"),
        wrong_encoding=(CLEAN, {"options": {"encoding": "US-ASCII"}}, SourceError, "not US-ASCII"),
        long=(CLEAN + "4,a,b,c\n", {}, SourceError, "does not fit its 3 columns.*4,a,b,c"),
        short=(CLEAN + "4,a\n", {}, SourceError, "does not fit its 3 columns"),
        quote=(CLEAN + '4,"a"b",c\n', {}, SourceError, "quote"),
        open_quote=('id,name\n1,"never closed\n2,b\n', {}, SourceError, "quote"),
        open_quote_and_no_last_break=('id,name\n1,"never closed\n\n2,b', {}, SourceError, "never closes"),
        open_quote_with_line_end=(
            'id,name\n1,"never\n2,b\n',
            {"options": {"lineSep": "\n"}},
            SourceError,
            "never closes",
        ),
        lf_then_crlf=(CLEAN.replace("\n", "\r\n").replace("\r", "", 1), {}, SourceError, "mix line ends"),
        crlf_then_lf=("id,name\r\n1,a\n2,b\r\n", {}, SourceError, "mix line ends"),
        lf_in_one_column=("id\r\n1\n2\r\n", {}, SourceError, "mix line ends"),
        unnamed=("id,name,\n1,a,b\n", {}, SourceError, "without a name"),
        type=("id,name\nx,a\n", {"schema": "id int"}, SourceError, r"100%/a.csv has a value for 'id' .* int: 'x'"),
        day_number=("id,on\n1,44941\n", {"schema": "`on` date"}, SourceError, "44941.*day number"),
        guessed_comma=("id;n\n1;1,234\n", {"schema": "n decimal(9,3)"}, SourceError, "locale.*1,234"),
        comma=("id;n\n1;1,234\n", {"schema": "n decimal(9,3)", "options": {"sep": ";"}}, SourceError, "locale.*1,234"),
        spaces=("id, name\n1, a\n", {}, SourceError, "ignoreLeadingWhiteSpace"),
        spaces_below_a_title=("Export\nid; name\n1; Ann\n", {}, SourceError, "ignoreLeadingWhiteSpace"),
        declared_utf8=(CLEAN.encode("gbk"), {"options": {"encoding": "UTF-8"}}, SourceError, "not UTF-8"),
        twice=("id,ID\n1,2\n", {}, SchemaError, "2 columns named"),
        ddl=(CLEAN, {"schema": "id intt"}, ConfigError, "DDL"),
    ),
)
def test_refusal_names_the_cause(read, content, source, error, message):
    with pytest.raises(error, match=message):
        read(content, **source)
