import pytest

from tests.support.frames import assert_rows, frame
from zipper_spark import GuardError, OutOfOrderError, SourceError

TWO_DAYS = [[1, "a", "20240101", "20240102"], [1, "b", "20240103", "99991231"]]


@pytest.mark.ci
def test_dated_table_tells_a_missing_partition_from_an_empty_one(new_hive_table, spark):
    rows = frame(spark, [[1, "a", "20240101"], [1, "b", "20240103"]], "id int, status string, dt string")
    rows.write.partitionBy("dt").saveAsTable("snapshots")
    for empty in ("20240104", "20240106"):
        spark.sql(f"ALTER TABLE snapshots ADD PARTITION (dt = '{empty}')")
    table = new_hive_table(source={"table": "snapshots", "date_column": "DT"})

    with pytest.raises(SourceError, match="20240102"):
        table.run("2024-01-02", force=True)
    with pytest.raises(GuardError, match="--skip 20240104 --skip 20240106"):
        table.run_backfill("2024-01-01", "2024-01-09")
    result = table.run_backfill("2024-01-01", "2024-01-09", skip=["20240104", "20240106"])

    assert list(map(str, result.missing_dates)) == ["2024-01-02", "2024-01-05", "2024-01-07 to 2024-01-09"]
    assert table.run("2024-01-03").updated == 1
    assert_rows(table.history(), TWO_DAYS)


@pytest.mark.slow
@pytest.mark.parametrize("file_format", ["parquet", "orc", "json"])
def test_dated_files_whose_columns_change(new_hive_table, spark, tmp_path, monkeypatch, file_format):
    monkeypatch.chdir(tmp_path)
    narrow, wide = "id bigint, status string", "id bigint, status string, tier bigint"
    for day, rows, schema in ((1, [[1, "a"]], narrow), (2, [[1, "b"]], narrow), (4, [[1, "b", 7]], wide)):
        frame(spark, rows, schema).write.format(file_format).save(f"{tmp_path}/drops/dt=2024-01-0{day}")
    table = new_hive_table(source={"path": "drops/dt={date}", "format": file_format, "date_format": "yyyy-MM-dd"})

    with pytest.raises(SourceError, match="no data file"):
        table.run("2024-01-03")
    table.run_backfill("2024-01-01", "2024-01-04")

    expected = [
        [1, "a", None, "20240101", "20240101"],
        [1, "b", None, "20240102", "20240103"],
        [1, "b", 7, "20240104", "99991231"],
    ]
    assert_rows(table.history(), expected, f"{wide}, sdate string, edate string")


@pytest.mark.ci
def test_damaged_file_is_a_source_error(new_hive_table, tmp_path):
    for name, content in (
        ("a.parquet", "not Parquet at all"),
        ("a.json", '{"id": 1}\n{"id": '),
        ("a.csv.gz", "id\n1\n"),
    ):
        (tmp_path / name).write_text(content)
        with pytest.raises(SourceError):
            new_hive_table(source={"path": str(tmp_path / name)}).run("2024-01-01")


@pytest.mark.ci
def test_query_with_the_date_and_an_undated_table(new_hive_table, spark):
    spark.sql("CREATE VIEW days AS VALUES (1, 'a', 20240101), (1, 'b', 20240103) AS t(id, status, dt)")
    table = new_hive_table(source={"query": "SELECT id, status FROM days WHERE dt = {date}"})
    assert list(map(str, table.run_backfill("2024-01-01", "2024-01-03").missing_dates)) == ["2024-01-02"]
    assert table.run("2024-01-03").updated == 1
    assert_rows(table.history(), TWO_DAYS)

    spark.sql("CREATE VIEW today AS SELECT 1 AS id")
    assert new_hive_table(source={"table": "today"}).run("2024-01-01", dry_run=True).inserted == 1
    with pytest.raises(SourceError, match="absent"):
        new_hive_table(source={"table": "absent"}).run("2024-01-01")


@pytest.mark.parametrize("table_format", ["hive", pytest.param("delta", marks=pytest.mark.slow)])
def test_replay_corrects_an_older_batch(new_table, tmp_path):
    (tmp_path / "20240101.csv").write_text("id,status,op,seq\n1,typo,I,9\n")
    (tmp_path / "20240103.csv").write_text("seq,op,id,status,tier\n10,U,1,b,7\n9,U,1,early,7\n")
    table = new_table(source={"path": f"{tmp_path}/{{date}}.csv"}, changes={})
    with pytest.raises(SourceError, match=r"2024-01-02.*--skip"):
        table.run_backfill("2024-01-01", "2024-01-03")
    table.run_backfill("2024-01-01", "2024-01-03", skip=["2024-01-02"])

    (tmp_path / "20240101.csv").write_text("id,status,op,seq\n1,a,I,9\n")
    with pytest.raises(OutOfOrderError, match="backfill CONFIG --from 2024-01-01 --to 2024-01-03"):
        table.run("2024-01-01")
    table.run_backfill("2024-01-01", "2024-01-03", skip=["2024-01-02"])

    expected = [["1", "a", None, "20240101", "20240102"], ["1", "b", "7", "20240103", "99991231"]]
    assert_rows(table.history(), expected, "id string, status string, tier string, sdate string, edate string")


@pytest.mark.slow
@pytest.mark.parametrize("date", ["20240101 + n", "string(20240101 + n)", "date_add(DATE'2024-01-01', int(n))"])
def test_backfill_takes_numbers_text_and_dates(new_hive_table, spark, date):
    table = new_hive_table()
    table.backfill(spark.range(3).toDF("n").selectExpr("1 AS id", "if(n < 2, 'a', 'b') AS status", f"{date} AS dt"))
    assert_rows(table.history(), TWO_DAYS, "id int, status string, sdate string, edate string")


def test_timestamp_is_no_date_column(new_hive_table):
    table = new_hive_table(source={"query": "SELECT 1 AS id, current_timestamp() AS dt", "date_column": "dt"})
    with pytest.raises(SourceError, match="is a timestamp"):
        table.run("20240101")
