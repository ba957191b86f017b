"""Nothing depends on the caller's Spark settings."""

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from tests.support.scenario import CASES, run_case
from zipper_spark.spark.settings import temporarily

UNUSUAL = {
    "spark.sql.session.timeZone": "America/St_Johns",
    "spark.sql.ansi.enforceReservedKeywords": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.caseSensitive": "true",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.parser.escapedStringLiterals": "true",
    "spark.sql.parser.quotedRegexColumnNames": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MILLIS",
    "spark.sql.datetime.java8API.enabled": "true",
    "spark.sql.legacy.timeParserPolicy": "LEGACY",
    "spark.sql.legacy.createEmptyCollectionUsingStringType": "true",
    "spark.sql.sources.partitionOverwriteMode": "dynamic",
    "spark.sql.sources.default": "json",
    "spark.sql.storeAssignmentPolicy": "STRICT",
    "spark.sql.crossJoin.enabled": "false",
    "spark.sql.jsonGenerator.ignoreNullFields": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.files.maxRecordsPerFile": "1",
    "spark.sql.hive.convertMetastoreParquet": "false",
    "spark.databricks.delta.schema.autoMerge.enabled": "true",
    "spark.databricks.delta.commitInfo.userMetadata": "the session's own",
}
OLD_STYLE = {**UNUSUAL, "spark.sql.ansi.enabled": "false"}
SAMPLE = {"hive": range(0, len(CASES), 20), "delta": (22,)}


class InSession:
    """A table whose calls, and only those, see the settings. The tests' own SQL needs the usual ones."""

    def __init__(self, table, settings):
        self.table, self.settings = table, settings

    def __getattr__(self, name):
        attribute = getattr(self.table, name)

        def call(*arguments, **options):
            with temporarily(self.table.spark, self.settings):
                return attribute(*arguments, **options)

        return call if callable(attribute) else attribute


def conformance():
    for table_format, sample in SAMPLE.items():
        for number, case in enumerate(CASES):
            mark = pytest.mark.ci if number in sample else pytest.mark.slow
            yield pytest.param(table_format, case, marks=mark, id=f"{table_format}-{case['name']}")


@pytest.mark.parametrize(("table_format", "case"), list(conformance()))
def test_conformance_case(new_table, case):
    settings = OLD_STYLE if CASES.index(case) % 4 == 0 else UNUSUAL
    run_case(lambda **config: InSession(new_table(**config), settings), case)


@pytest.mark.ci
@pytest.mark.parametrize("name", ["unit price", "price(net)"])
def test_added_column_whose_name_hives_own_reader_cannot_parse(new_hive_table, spark, name):
    table, schema = InSession(new_hive_table(), UNUSUAL), f"id int, `{name}` int"
    table.load(frame(spark, [[1]], "id int"), "2024-01-01")
    table.load(frame(spark, [[1, 5]], schema), "2024-01-02")

    assert_rows(table.current(), [[1, 5]], schema)
    assert_rows(table.as_of("2024-01-01"), [[1, None]], schema)
    assert table.verify() == []


@pytest.mark.ci
def test_times_keep_their_microseconds_and_their_surrogate_keys(new_table, spark):
    schema = "id timestamp_ntz, at timestamp"
    rows = [[f"2024-01-01 10:00:00.000{n}00", "2024-01-01 10:00:00.123456Z"] for n in (1, 2)]
    usual, unusual = (new_table(derived={"surrogate_key": "sk"}) for _ in range(2))
    usual.load(frame(spark, rows, schema), "2024-01-01")
    InSession(unusual, UNUSUAL).load(frame(spark, rows, schema), "2024-01-01")

    assert_rows(unusual.current(), rows, schema)
    keys = [{row.sk for row in table.history().collect()} for table in (usual, unusual)]
    assert keys[0] == keys[1] and len(keys[0]) == 2


@pytest.mark.ci
@pytest.mark.parametrize("settings", [UNUSUAL, OLD_STYLE], ids=["ansi", "not ansi"])
def test_log_with_times_as_text(new_hive_table, spark, tmp_path, settings):
    put(tmp_path, {"20240102.csv": "id,at,seen\n1,2024-01-02 01:00:00.5,2024-01-01 10:00:00Z"})
    source = {"path": f"{tmp_path}/{{date}}.csv", "schema": "seen timestamp"}
    validity = {"type": "timestamp", "grain": "event"}
    table = new_hive_table(time_zone="Asia/Shanghai", changes={"time_column": "at"}, source=source, validity=validity)
    InSession(table, settings).run("2024-01-02")
    expected = [["2024-01-01 10:00:00Z", "2024-01-01 17:00:00.5Z"]]
    assert_rows(table.history().select("seen", "sdate"), expected, "seen timestamp, sdate timestamp")


@pytest.mark.ci
def test_stored_fingerprints_hold_in_another_session(new_hive_table, spark, as_if_large):
    def snapshot(changed):
        variant = "CAST(TIMESTAMP'2024-01-01 10:00:00Z' AS variant) AS v"
        nulls = "if(id = 0, array(1), NULL) AS tags", "if(id = 0, map(1, 1), NULL) AS pairs"
        return spark.range(5).selectExpr("id", f"id < {changed} AS status", variant, *nulls)

    table = new_hive_table()
    for day in (1, 2):
        table.load(snapshot(day), f"2024-01-0{day}")
    assert InSession(table, OLD_STYLE).load(snapshot(3), "2024-01-03").updated == 1


@pytest.mark.ci
def test_join_dates_an_instant_as_as_of_does(new_hive_table, spark):
    table = new_hive_table(time_zone="Asia/Shanghai")
    table.backfill(frame(spark, [[1, "a", "20240101"], [1, "b", "20240102"]], "id int, status string, dt string"))
    facts = {
        "TIMESTAMP'2024-01-01 16:00:00Z'": "b",
        "TIMESTAMP'2024-01-01 15:59:59Z'": "a",
        "'2024-01-01T18:00:00Z'": "b",
        "'2024-01-01 18:00:00'": "a",
        "DATE'2024-01-01'": "a",
    }
    joined = {fact: table.join_as_of(spark.sql(f"SELECT 1 AS id, {fact} AS dt")).first().status for fact in facts}
    assert joined == facts
    assert table.as_of("2024-01-01T18:00:00Z").first().status == "b"
