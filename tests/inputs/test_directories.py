"""Which files of a directory are data, when they have arrived, and the columns that folders give."""

import pytest

from tests.support.drops import assert_delivers, delivered
from tests.support.frames import assert_rows, frame
from zipper_spark import SourceError
from zipper_spark.inputs.folders import as_table_types

ONE, STALE = "id\n1\n", "id\n8\n"


@pytest.mark.parametrize(
    ("extra", "path", "source", "cause"),
    [
        ({"20240101/_temporary/0": None}, "{date}", {}, "_temporary and no _SUCCESS"),
        ({"20240101/_temporary/0": None}, "{date}/*", {}, "_temporary and no _SUCCESS"),
        ({"20240101/_temporary/0": None}, "{date}/*.csv", {}, "_temporary and no _SUCCESS"),
        ({"20240101/_temporary/0": None}, "20240101", {}, "_temporary and no _SUCCESS"),
        ({"20240101/b.csv._COPYING_": STALE, "20240101/_SUCCESS": ""}, "{date}/*.csv", {}, "_COPYING_"),
        ({"20240101/b.csv.filepart": STALE}, "{date}", {}, "filepart"),
        ({}, "{date}", {"success_file": "_SUCCESS"}, "no _SUCCESS yet"),
        ({"20240101/20231231.ok": ""}, "{date}/a.csv", {"success_file": "{date}.ok"}, "no 20240101.ok yet"),
    ],
)
def test_day_has_not_arrived(landed, extra, path, source, cause):
    with pytest.raises(SourceError, match=cause):
        landed({"20240101/a.csv": ONE, **extra}, path, format="csv", **source).run("20240101", force=True)


@pytest.mark.parametrize(
    ("extra", "path", "source"),
    [
        ({"20240101/_temporary/0/b.csv": STALE, "20240101/_SUCCESS": "", "20240101/~$a.csv": STALE}, "{date}/*", {}),
        ({"20240101/done.txt": "2 rows"}, "{date}", {"success_file": "done.txt"}),
        ({"20240101/_SUCCESS": ""}, "{date}/*.csv", {"success_file": "_SUCCESS"}),
        ({".staging/a.csv": STALE, "_old/a.csv": STALE}, "*/a.csv", {}),
    ],
)
def test_only_data_is_read(landed, extra, path, source):
    table = landed({"20240101/a.csv": ONE, **extra}, path, format="csv", **source)
    assert_delivers(delivered(table), [["1"]], "id string")


@pytest.mark.ci
def test_backfill_leaves_out_a_day_that_is_being_written(landed):
    files = {"2024/01/01/a.csv": ONE, "2024/01/02/a.csv": STALE, "2024/01/02/_temporary/0": None}
    table = landed(files, "{date}/*.csv", date_format="yyyy/MM/dd")
    assert list(map(str, table.run_backfill("20240101", "20240102").missing_dates)) == ["2024-01-02"]
    assert_rows(table.history(), [["1", "20240101", "99991231"]], "id string, sdate string, edate string")


def test_folder_values_are_text_unless_declared(landed):
    files = {"d/store=007/hour=01/a.csv": ONE, "d/store=a%2Fb/hour=__HIVE_DEFAULT_PARTITION__/a.csv": ONE}
    delivery = delivered(landed(files, "d", ["store", "id"], format="csv", schema="hour int"))
    assert_delivers(delivery, [["1", "007", 1], ["1", "a/b", None]], "id string, store string, hour int")
    assert delivery.folder_columns == ["store"]
    with pytest.raises(SourceError, match=r"hour=1.5 has a value for 'hour' that is no int"):
        delivered(landed({"e/hour=1.5/a.csv": ONE}, "e", format="csv", schema="hour int"))


@pytest.mark.ci
def test_folder_under_a_star_gives_a_column_that_is_asked_for(landed):
    files = {"store=007/a.csv": ONE}
    assert_delivers(delivered(landed(files, "*/a.csv")), [["1"]], "id string")
    assert_delivers(delivered(landed(files, "*/a.csv", ["store"])), [["1", "007"]], "id string, store string")


@pytest.mark.ci
def test_headerless_files_below_folders(landed):
    schema = "id int, store string"
    table = landed({"d/store=007/000000_0": "1\n"}, "d", format="csv", schema=schema, options={"header": False})
    assert_delivers(delivered(table), [[1, "007"]], schema)


@pytest.mark.ci
@pytest.mark.parametrize("file_format", ["parquet", "json", "csv"])
def test_folders_give_the_date_column(new_hive_table, spark, tmp_path, file_format):
    schema = "id string, store string, dt string"
    rows = frame(spark, [["1", "007", "2024-01-01"], ["1", "08", "2024-01-02"]], schema)
    rows.write.partitionBy("dt", "store").option("header", True).format(file_format).save(f"{tmp_path}/d")
    table = new_hive_table(source={"path": f"{tmp_path}/d", "format": file_format, "date_column": "dt"})
    assert_delivers(delivered(table), [["1", "007"]], "id string, store string")
    table.run_backfill("20240101", "20240103")
    expected = [["1", "007", "20240101", "20240101"], ["1", "08", "20240102", "99991231"]]
    assert_rows(table.history(), expected, "id string, store string, sdate string, edate string")


@pytest.mark.ci
@pytest.mark.parametrize(("kind", "content"), [("json", '{"id": "%s"}'), ("csv", "id\n%s")])
def test_plain_folder_beside_the_files_needs_the_users_word(landed, kind, content):
    def read(**options):
        files = {f"d/a.{kind}": content % 1, f"d/old/a.{kind}": content % 8}
        return delivered(landed(files, "d", format=kind, options=options))

    with pytest.raises(SourceError, match=r"d/old.*recursiveFileLookup"):
        read()
    assert_delivers(read(recursiveFileLookup=False), [["1"]], "id string")
    assert_delivers(read(recursiveFileLookup=True), [["1"], ["8"]], "id string")


def test_folder_values_take_the_types_of_an_existing_table(spark):
    texts, stored = "store string, since string, tier string", "store int, since date, tier string"
    schema, columns = frame(spark, [], stored).schema, ["STORE", "since", "tier"]
    rows = [["7", "2024-01-05", "01"], [None, None, None]]
    assert_rows(as_table_types(frame(spark, rows, texts), columns, schema), rows, stored)
    with pytest.raises(SourceError, match=r"'store'.*'007'"):
        as_table_types(frame(spark, [["007", None, None]], texts), columns, schema)


@pytest.mark.slow
def test_table_with_a_folder_column_that_the_release_took_for_a_number(new_hive_table, spark, tmp_path, first_release):
    for day, store in (("20240101", "7"), ("20240102", "7"), ("20240103", "007")):
        (tmp_path / day / f"store={store}").mkdir(parents=True)
        (tmp_path / day / f"store={store}" / "p.json").write_text('{"id": 1}')
    source = {"path": f"{tmp_path}/{{date}}", "format": "json"}
    table = new_hive_table(source=source)
    config = {"table": table.config.table, "keys": ["id"], "source": source}
    first_release.ZipperTable.from_config(spark, config).run("2024-01-01")

    assert table.run("2024-01-02").unchanged == 1
    with pytest.raises(SourceError, match="007"):
        table.run("2024-01-03")
