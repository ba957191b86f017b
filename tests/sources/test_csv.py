"""CSV files as people save them. A dry read is enough, since `verify` and `run` share the reader."""

import datetime as dt

import pytest

from zipper_spark import ConfigError, SchemaError, SourceError, sources

CLEAN = 'id,name,code\n1,"Ann, ""A"" \\",02\n2,"two\nlines",NA\n3,武汉,\n'
ROWS = [("1", 'Ann, "A" \\', "02"), ("2", "two\nlines", "NA"), ("3", "武汉", None)]


@pytest.fixture
def read(new_hive_table, tmp_path):
    def read_content(content, **source):
        path = tmp_path / "a [1] 100%.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = new_hive_table(source={"path": str(path), **source})
        with table._operation():
            rows = sources.read_day(table.spark, table.config, dt.date(2024, 1, 1))
            frame = rows.rows.drop(rows.date_column)
            return [name.lower() for name in frame.columns], sorted(map(tuple, frame.collect()))

    return read_content


@pytest.mark.parametrize(
    ("content", "source"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n").replace("id,", '"id",'), {}),
        (CLEAN.replace("id,name", " ID , Name") + "\n,,\n  \n", {}),
        ("\n,,\n" + CLEAN, {}),
        ("Customers\n\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.replace(",", ";").replace("Ann;", "Ann,"), {"options": {"sep": ";"}}),
        (CLEAN.encode("gbk"), {"options": {"encoding": "GBK"}}),
        (CLEAN.encode("utf-16"), {"options": {"encoding": "UTF-16"}}),
        (CLEAN.partition("\n")[2], {"options": {"header": False}, "schema": "id string, name string, code string"}),
    ],
    ids=["clean", "windows", "padding", "empty_rows_first", "title", "semicolons", "gbk", "utf16", "no_header"],
)
def test_same_rows(read, content, source):
    assert read(content, **source) == (["id", "name", "code"], ROWS)


def test_schema_types_columns_by_name(read):
    rows = read("name,ID,until\nAnn,02,9999-12-31\n", schema="id int, until date")
    assert rows == (["name", "id", "until"], [("Ann", 2, dt.date.max)])


@pytest.mark.parametrize(
    ("content", "source", "error", "message"),
    [
        ("id;name\n1;a\n", {}, SourceError, "separator seems to be ';'"),
        ("Customers\n" + CLEAN, {}, SourceError, "skip_rows: 1"),
        (CLEAN.encode("gbk"), {}, SourceError, "not UTF-8.*encoding"),
        (CLEAN.encode("utf-16"), {}, SourceError, "not UTF-8.*encoding"),
        (CLEAN + "4,a,b,c\n", {}, SourceError, "does not fit its 3 columns.*4,a,b,c"),
        (CLEAN + "4,a\n", {}, SourceError, "does not fit its 3 columns"),
        (CLEAN + '4,"a"b",c\n', {}, SourceError, "quote"),
        ('id,name\n1,"never closed\n2,b\n', {}, SourceError, "quote"),
        ("id,name,\n1,a,b\n", {}, SourceError, "without a name"),
        ("id,name\nx,a\n", {"schema": "id int"}, SourceError, "source.schema"),
        ("id,on\n1,44941\n", {"schema": "`on` date"}, SourceError, "number where a date belongs.*44941"),
        ("id,at\n1,44941\n", {"schema": "at timestamp"}, SourceError, "number where a date belongs"),
        ("id,ID\n1,2\n", {}, SchemaError, "2 columns named"),
        (CLEAN, {"schema": "id intt"}, ConfigError, "DDL"),
    ],
    ids=[
        "separator",
        "title",
        "gbk",
        "utf16",
        "long",
        "short",
        "quote",
        "open_quote",
        "unnamed",
        "type",
        "day_number",
        "day_number_as_timestamp",
        "twice",
        "ddl",
    ],
)
def test_refusal_names_the_cause(read, content, source, error, message):
    with pytest.raises(error, match=message):
        read(content, **source)
