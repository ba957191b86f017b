"""Late, early and repeated events, together with snapshots, adoption, rollback and the other operations."""

import json
import re
from dataclasses import replace

import pytest
import yaml

from tests.support.chaos import Killed, stop
from tests.support.drops import put
from tests.support.frames import assert_rows, frame
from tests.support.marks import slow_on_delta
from tests.support.messages import NOON, canal, debezium, maxwell
from tests.support.records import LOGICAL_TYPES, PLACEHOLDER, as_json, with_schema
from tests.support.storage import data_files
from zipper_spark import ConfigError, DuplicateKeyError, GuardError, OutOfOrderError, SourceError, ZipperTable
from zipper_spark.model.dates import describe
from zipper_spark.storage.ledger.parquet import ParquetLedger

TIMED = {"time_zone": "Asia/Shanghai", "changes": {"time_column": "at"}}
EVENTS = "id int, status string, op string, at string"
OPEN = 99


def day(number):
    return "99991231" if number == OPEN else f"202401{number:02}"


def event(key, status, on, hour=12):
    """No status is a delete."""
    return [key, status, "U" if status else "D", f"2024-01-{on:02} {hour:02}:00:00"]


def assert_history(table, *versions):
    assert_rows(table.history(), [[key, status, day(first), day(last)] for key, status, first, last in versions])


class Landing:
    """A flat log in CSV files."""

    def __init__(self, folder):
        self.folder = folder
        self.config = {**TIMED, "source": {"path": f"{folder}/{{date}}.csv", "schema": "id int"}}

    def __setitem__(self, number, events):
        lines = (",".join(str(value or "") for value in each) for each in events)
        put(self.folder, {f"{day(number)}.csv": "\n".join(["id,status,op,at", *lines])})

    def __delitem__(self, number):
        (self.folder / f"{day(number)}.csv").unlink()


@pytest.fixture
def log(tmp_path):
    return Landing(tmp_path)


@pytest.fixture
def table(new_hive_table, log):
    return new_hive_table(**log.config)


def plain(table):
    config = {"table": table.config.table, "format": table.config.format, "keys": ["id"]}
    return ZipperTable.from_config(table.spark, config)


@slow_on_delta
@pytest.mark.ci
def test_result_tells_what_was_late_and_a_rerun_takes_it_back(new_table, log):
    table = new_table(**log.config)
    log[1], log[2] = [event(1, "a", 1), event(2, "b", 1)], [event(2, "c", 2)]
    log[3] = [event(1, "late", 1, 23), event(2, "too old", 1, 23), event(3, "x", 3), event(3, "early", 4)]
    table.run_backfill(day(1), day(2))

    result = table.run(day(3))

    assert (result.events, result.late_events, result.waiting_events) == (4, 2, 1)
    assert (result.inserted, result.updated, result.deleted, result.unchanged) == (1, 0, 0, 2)
    assert (describe(result.dates), describe(result.changed_dates)) == ("2024-01-03", "2024-01-01 onwards")
    assert_history(table, (1, "late", 1, OPEN), (2, "too old", 1, 1), (2, "c", 2, OPEN), (3, "x", 3, OPEN))
    assert table.verify(day(1)) == table.verify(day(3)) == []
    log[3] = []
    table.run(day(3))
    assert_history(table, (1, "a", 1, OPEN), (2, "b", 1, 1), (2, "c", 2, OPEN))


@pytest.mark.slow
def test_event_that_is_too_late_is_taken_in_by_the_command_that_the_refusal_gives(zipper, log, tmp_path, spark):
    put(tmp_path, {"t.yaml": json.dumps({"table": "dw.too_late", "keys": ["id"], **log.config})})
    log[2], log[4], log[12] = [event(1, "a", 2)], [], [event(2, "old", 1), event(1, "b", 12, 1), event(1, "c", 12)]
    zipper(f"run t.yaml --date {day(2)}")

    quiet = " ".join(f"--skip {day(n)}" for n in (3, *range(5, 12)))
    refusal = zipper(f"run t.yaml --date {day(12)} {quiet}", expect=3).err
    printed = zipper(re.search("`zipper-spark (.*)`", refusal)[1]).out

    assert "11 days late" in refusal and "4 event(s), 1 late" in printed and "duplicates" not in printed
    table = ZipperTable.from_config(spark, "t.yaml")
    log[13] = [event(3, "d", 12)]
    table.run(day(13))
    assert table.run(day(12)).partitions == {}
    assert_history(table, (2, "old", 1, OPEN), (1, "a", 2, 11), (1, "c", 12, OPEN), (3, "d", 12, OPEN))


@pytest.mark.slow
def test_batch_that_comes_after_later_ones_and_an_event_that_waits_over_a_gap(table, log):
    log[1], log[5] = [event(1, "a", 1), event(1, "waits", 3)], [event(2, "e", 5)]
    table.run(day(1))
    table.run(day(5), skip=[day(2), day(3), day(4)])
    log[2] = [event(2, "b", 2)]
    table.run(day(2))
    assert_history(table, (1, "a", 1, 2), (1, "waits", 3, OPEN), (2, "b", 2, 4), (2, "e", 5, OPEN))


@pytest.mark.slow
def test_snapshot_stops_earlier_events_and_its_batch_counts_once_it_is_run(table, log, spark):
    log[1], log[3] = [event(1, "a", 1)], [event(1, "late", 1, 23), event(1, "no effect", 2)]
    log[2] = [event(9, "late", 1), event(1, "no effect", 2), event(2, "early", 3)]
    table.run(day(1))
    plain(table).load(frame(spark, [[1, "s"]]), day(2))

    assert "1 event(s) of 2024-01-02 have no effect" in table.run(day(3)).notes[0]

    assert_history(table, (1, "late", 1, 1), (1, "s", 2, OPEN))
    expected = [(1, "late", 1, 1), (9, "late", 1, 1), (1, "s", 2, OPEN), (2, "early", 3, OPEN)]
    assert "snapshot of 2024-01-02 stays" in table.run(day(2)).notes[0]
    assert_history(table, *expected)
    table.run(day(2), force=True)
    assert_history(table, (1, "late", 1, 1), (9, "late", 1, OPEN), (1, "no effect", 2, OPEN), expected[-1])


@pytest.mark.slow
def test_history_does_not_begin_before_its_first_snapshot(table, log, spark):
    plain(table).load(frame(spark, [[1, "s"]]), day(20))
    log[20], log[21] = [[1, "x", "U", "broken"]], [event(1, None, 1), event(2, "ancient", 1)]
    assert "2 event(s) of 2024-01-01 have no effect" in table.run(day(21)).notes[0]
    assert_history(table, (1, "s", 20, OPEN))


@pytest.mark.slow
def test_late_event_comes_on_top_of_an_adopted_day(table, log, spark):
    plain(table).backfill(
        frame(
            spark,
            [[1, "a", 20240101], [2, "not in the log", 20240102], [3, "c", 20240102]],
            "id int, status string, dt int",
        )
    )
    spark.sql(f"DROP TABLE {table.config.ledger}")
    table = ZipperTable.from_config(
        spark, {"table": table.config.table, "keys": ["id"], "publish": "repoint", **log.config}
    )
    table.adopt(day(2))
    log[2], log[3] = [event(3, "c", 2, 20)], [event(3, "sent again", 2), event(4, "late", 2), event(2, "b", 3)]

    for _ in range(2):
        table.run(day(3))
        assert_history(
            table,
            (1, "a", 1, 1),
            (2, "not in the log", 2, 2),
            (2, "b", 3, OPEN),
            (3, "c", 2, OPEN),
            (4, "late", 2, OPEN),
        )


@pytest.mark.ci
def test_late_event_on_an_inherited_day_leaves_the_later_days_of_other_keys(new_hive_table, log):
    log[1], log[2], log[3] = [event(1, "a", 1)], [event(1, "b", 2)], [event(2, "late", 1)]
    before = new_hive_table(source=log.config["source"], changes={"order_by": ["at"]})
    before.run(day(1))
    table = new_hive_table(table=before.config.table, **log.config)
    table.run(day(2))
    table.run(day(3))
    assert_history(table, (1, "a", 1, 1), (1, "b", 2, OPEN), (2, "late", 1, OPEN))


@pytest.mark.slow
def test_table_that_was_loaded_without_event_times_goes_on_with_them(new_hive_table, log):
    log[1], log[2], log[3] = [event(1, "a", 1)], [event(1, "b", 1, 23), event(2, "x", 2, 20)], [event(2, "old", 2)]
    before = new_hive_table(source=log.config["source"], changes={"order_by": ["at"]})
    before.run_backfill(day(1), day(2))
    table = new_hive_table(table=before.config.table, **log.config)
    table.run(day(3))
    assert_history(table, (1, "a", 1, 1), (1, "b", 2, OPEN), (2, "x", 2, OPEN))
    table.run_backfill(day(1), day(3))
    assert_history(table, (1, "b", 1, OPEN), (2, "x", 2, OPEN))


@pytest.mark.ci
def test_rollback_takes_the_late_events_of_its_dates_along(table, log):
    log[2], log[3] = [event(1, "a", 2), event(1, "waits", 3)], [event(1, "late", 2, 23), event(2, "before all", 1)]
    table.run_backfill(day(2), day(3))
    with pytest.raises(OutOfOrderError, match="roll back from 2024-01-02"):
        plain(table).rollback(day(3))

    assert describe(table.rollback(day(3)).dates) == "2024-01-03"

    assert_history(table, (1, "a", 2, OPEN))
    table.run(day(3))
    plain(table).rollback(day(2))
    assert_history(table)


@pytest.mark.slow
def test_batch_that_has_changed_or_gone_since_it_was_loaded(table, log):
    log[1], log[2], log[3] = [event(1, "a", 1)], [event(2, "b", 2)], [event(3, "late", 2)]
    table.run_backfill(day(1), day(2))
    for spoil in (lambda: log.__setitem__(2, []), lambda: log.__delitem__(2)):
        spoil()
        with pytest.raises(SourceError, match="no longer has the batch of 2024-01-02"):
            table.run(day(3))
    log[2] = [event(2, "b", 2), event(1, "added", 1, 23)]
    assert [finding.kind for finding in table.verify(day(2))] == ["values_differ"]

    with pytest.raises(SourceError, match=r"2024-01-02 has changed in the source.*run CONFIG --date 2024-01-02"):
        table.run(day(3))
    table.run(day(2))
    table.run(day(3))

    assert_history(table, (1, "added", 1, OPEN), (2, "b", 2, OPEN), (3, "late", 2, OPEN))


@pytest.mark.slow
def test_ordinary_night_reads_only_its_own_batch_and_brings_no_erased_key_back(table, log):
    log[1], log[2], log[3] = [event(1, "a", 1)], [event(7, "erased", 2)], [event(1, "late", 2)]
    table.run(day(1))
    del log[1]
    table.run(day(2))
    table.forget([{"id": 7}])
    table.run(day(3))
    assert_history(table, (1, "a", 1, 1), (1, "late", 2, OPEN))


@pytest.mark.parametrize("are_its_files_lost", [False, True])
@pytest.mark.slow
def test_stopped_run_with_a_late_event_is_finished_or_undone(are_its_files_lost, table, log, monkeypatch):
    log[1], log[2], log[3] = [event(1, "a", 1)], [event(1, "waits", 3)], []
    table.run_backfill(day(1), day(2))
    before, log[2] = data_files(table), [event(1, "late", 1, 23)]
    with monkeypatch.context() as patch, pytest.raises(Killed):
        stop(patch, ParquetLedger, "_claim", "after")
        table.run(day(2))
    if are_its_files_lost:
        log[2] = [event(1, "waits", 3)]
        for path in data_files(table).keys() - before.keys():
            path.unlink()

    table.run(day(3))

    assert_history(table, *([(1, "a", 1, 2), (1, "waits", 3, OPEN)] if are_its_files_lost else [(1, "late", 1, OPEN)]))


@pytest.mark.slow
def test_dataframes(new_hive_table, spark):
    table, first, second = new_hive_table(**TIMED), [event(1, "a", 1)], [event(1, "late", 1, 23)]
    table.load_changes(frame(spark, first, EVENTS), day(1))
    with pytest.raises(OutOfOrderError, match="every batch from 2024-01-01 on to `backfill`"):
        table.load_changes(frame(spark, second, EVENTS), day(2))
    table.backfill(frame(spark, [[*first[0], day(1)], [*second[0], day(2)]], f"{EVENTS}, dt string"))
    assert_history(table, (1, "late", 1, OPEN))
    with pytest.raises(GuardError, match="force=True"):
        table.load_changes(frame(spark, [event(2, "b", 3)], EVENTS), day(20))
    elsewhere = new_hive_table(table=table.config.table, **{**TIMED, "time_zone": "UTC"})
    with pytest.raises(ConfigError, match="loaded with `time_zone` Asia/Shanghai"):
        elsewhere.load_changes(frame(spark, [event(2, "b", 3)], EVENTS), day(3))


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("timestamp", "2024-01-01 15:59:59Z", "2024-01-01 16:00:00Z"),
        ("timestamp_ntz", "2024-01-01 23:59:59", "2024-01-02 00:00:00"),
        ("bigint", NOON + 43_199, (NOON + 43_200) * 1000),
        ("string", "2024-01-01T15:59:59.999999999Z", f"{NOON + 43_200}.5"),
    ],
)
@pytest.mark.slow
def test_types_of_time_column(new_hive_table, spark, kind, before, after):
    table = new_hive_table(**TIMED)
    table.load_changes(frame(spark, [[1, "a", before], [1, "b", after]], f"id int, status string, at {kind}"), day(2))
    assert_history(table, (1, "a", 1, 1), (1, "b", 2, OPEN))


@pytest.mark.ci
def test_time_that_cannot_be_read(new_hive_table, spark):
    with pytest.raises(SourceError, match="'at' is no time: '20240101'"):
        new_hive_table(**TIMED).load_changes(frame(spark, [[1, 20240101]], "id int, at int"), day(1))


def records_table(new_hive_table, folder, tool, days, columns="id int, status string", **changes):
    put(folder, {f"{day(n)}.json": "\r\n".join(map(as_json, records)) for n, records in enumerate(days, 1)})
    changes = {"format": tool, "columns": columns, **changes}
    return new_hive_table(source={"path": f"{folder}/{{date}}.json"}, time_zone="Asia/Shanghai", changes=changes)


@pytest.mark.slow
def test_canal_records_of_one_second_and_batch_need_an_order(new_hive_table, tmp_path):
    rows = [{"id": "1", "status": "a"}, {"id": "2", "status": "b"}]
    shifted = canal([{"id": "3", "status": "b"}, {"id": "2", "status": "a"}], "UPDATE", old=[{"id": "2"}, {"id": "1"}])
    with pytest.raises(DuplicateKeyError, match="file_position"):
        records_table(new_hive_table, tmp_path, "canal", [[canal(rows), shifted]]).run(day(1))
    table = records_table(new_hive_table, tmp_path, "canal", [[canal(rows), shifted]], order_by=["file_position"])
    table.run(day(1))
    assert_history(table, (2, "a", 1, OPEN), (3, "b", 1, OPEN))


@pytest.mark.slow
def test_event_that_is_sent_again_keeps_its_first_offset(new_hive_table, tmp_path):
    insert, delete = debezium({"id": 1, "status": "a"}), debezium(op="d", before={"id": 1}, pos=9)
    unknown = debezium({"id": 2, "status": PLACEHOLDER}, "u", pos=12)
    table = records_table(
        new_hive_table, tmp_path, "debezium", [[insert, delete, insert, unknown]], order_by=["file_position"]
    )
    with pytest.raises(SourceError, match=r"had no row before.*id=2.*--force"):
        table.run(day(1))
    table.run(day(1), force=True)
    assert table.run(day(1)).changed_dates == []
    assert_history(table, (2, None, 1, OPEN))


@pytest.mark.parametrize("tool", [debezium, canal, maxwell], ids=lambda tool: tool.__name__)
@pytest.mark.slow
def test_late_event_of_a_key_in_another_spelling(tool, new_hive_table, tmp_path):
    def record(key, status, second):
        row, time = {"id": key, "status": status}, NOON + second
        places = {debezium: {"ts_ms": time * 1000, "pos": second}, canal: {"es": time * 1000}, maxwell: {"ts": time}}
        return tool([row] if tool is canal else row, **places[tool])

    first = [record(1, "a", 5), record("002", "b", 5), record(3, "c", 5), record(4, "d", 5)]
    days = [first, [record(1, "older", 0), record(2, "older", 0), record(3, "newer", 9)]]
    table = records_table(new_hive_table, tmp_path, tool.__name__, days)
    table.run(day(1))

    table.run(day(2))

    assert_history(table, (1, "a", 1, OPEN), (2, "b", 1, OPEN), (3, "newer", 1, OPEN), (4, "d", 1, OPEN))


@pytest.mark.slow
def test_changed_key_keeps_its_values_when_its_adopted_day_is_built_again(new_hive_table, spark, tmp_path):
    moved = maxwell({"id": 2}, "update", old={"id": 1})
    table = records_table(new_hive_table, tmp_path, "maxwell", [[moved], [maxwell({"id": 3, "status": "late"})]])
    plain(table).load(frame(spark, [[2, "a"]]), day(1))
    spark.sql(f"DROP TABLE {table.config.ledger}")
    ZipperTable(spark, replace(table.config, format_options={"publish": "repoint"})).adopt(day(1))
    table.run(day(2))
    assert_history(table, (2, "a", 1, OPEN), (3, "late", 1, OPEN))


@pytest.mark.slow
def test_second_table_on_a_later_day_and_a_mistyped_table(new_hive_table, tmp_path):
    days = [[maxwell({"id": 1})], [], [], [maxwell({"id": 1}, "delete", table="orders", ts=NOON + 3 * 86_400)]]
    table = records_table(new_hive_table, tmp_path, "maxwell", days, "id int")
    table.run_backfill(day(1), day(3))
    with pytest.raises(SourceError, match=r"shop\.account, shop\.orders.*changes\.table"):
        table.run(day(4))
    with pytest.raises(SourceError, match=r"no event of shop\.acount, and has some of shop\.account"):
        records_table(new_hive_table, tmp_path, "maxwell", days, "id int", table="shop.acount").run(day(1))


@pytest.mark.ci
def test_quiet_day_and_late_day(new_hive_table, spark):
    landing, changes = (
        new_hive_table().config.table.replace("dw.", "landing_"),
        {"format": "maxwell", "columns": "id int"},
    )
    spark.sql(f"CREATE TABLE {landing} (value binary, dt string) USING parquet PARTITIONED BY (dt)")
    spark.sql(f"ALTER TABLE {landing} ADD PARTITION (dt = '20240101')")
    table = new_hive_table(source={"table": landing, "date_column": "dt"}, time_zone="UTC", changes=changes)
    assert table.run(day(1)).notes == []
    with pytest.raises(SourceError, match="Has the day arrived"):
        table.run(day(2))
    query = {"query": f"SELECT value FROM {landing} WHERE dt = '{{date}}'"}
    by_query = new_hive_table(source=query, time_zone="UTC", changes=changes)
    assert by_query.run(day(1)).notes == []
    with pytest.raises(SourceError, match="Has the day arrived"):
        by_query.run(day(2))


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        (
            with_schema(debezium({"id": 1, "balance": "BNI="}), {"id": {"type": "int32"}, **LOGICAL_TYPES}),
            "id int, balance decimal(38,2)",
        ),
        (
            canal([{"id": "1", "balance": "12.34"}], mysqlType={"id": "int(11)", "balance": "decimal(9,2)"}),
            "id int, balance decimal(9,2)",
        ),
        (maxwell({"id": 1, "balance": 12.34}), "id bigint, balance decimal(38,2)"),
    ],
    ids=["debezium", "canal", "maxwell"],
)
@pytest.mark.slow
def test_init_drafts_a_configuration_that_loads(record, columns, zipper, spark, tmp_path):
    put(tmp_path, {"in/2024-01-01.txt": as_json(record)})
    landing = frame(spark, [[as_json(record), 7, "20240101"]], "line string, kafka_offset int, dt string")
    landing.write.partitionBy("dt").saveAsTable("landed_records", mode="overwrite")
    drafts = [yaml.safe_load(zipper(f"init {source}").out) for source in ("in/2024-01-01.txt", "landed_records")]
    assert [draft["changes"]["columns"] for draft in drafts] == [columns] * 2

    name = f"dw.drafted_{drafts[0]['changes']['format']}"
    tables = [ZipperTable.from_config(spark, {**draft, "table": name, "time_zone": "UTC"}) for draft in drafts]
    tables[0].run(day(1))

    assert_rows(tables[0].current(), [[1, "12.34"]], columns)
    assert tables[1].verify(day(1)) == []
