"""Input that has not arrived, or only in part, stops the run."""

import shutil

import pytest

from tests.support.drops import put
from tests.support.frames import assert_rows
from tests.support.marks import slow
from zipper_spark import ConfigError, NotArrivedError, ZipperTable
from zipper_spark.inputs import parts

IDS = "id string"
KINDS = {
    "event times": {"changes": {"time_column": "at"}, "time_zone": "UTC"},
    "no times": {"changes": {}, "ignore": ["at"]},
    "keep": {"missing_keys": "keep"},
}


@pytest.fixture
def log(new_hive_table, tmp_path):
    def create(kind, **source):
        return new_hive_table(**KINDS[kind], source={"path": f"{tmp_path}/{{date}}.csv", **source})

    return create


def land(folder, day, key):
    put(folder, {f"2024010{day}.csv": f"op,at,id\nI,2024-01-0{day} 09:00,{key}\n"})


def partitioned(spark, table, provider="parquet"):
    """A source table, and a function that adds a date's partition to it."""
    name = f"{table.replace('.', '_')}_{provider}"
    spark.sql(f"CREATE TABLE {name} (id string, dt string) USING {provider} PARTITIONED BY (dt)")

    def add(day, key=None):
        if key:
            spark.sql(f"INSERT INTO {name} VALUES ('{key}', '2024010{day}')")
        else:
            spark.sql(f"ALTER TABLE {name} ADD PARTITION (dt = '2024010{day}')")

    return name, add


@pytest.mark.parametrize("kind", ["event times", *slow(*list(KINDS)[1:])])
def test_missing_batch_is_waited_for_unless_it_is_skipped(log, tmp_path, kind):
    table = log(kind)
    for day in (1, 4):
        land(tmp_path, day, day)
    table.run("2024-01-01")
    for attempt in (lambda: table.run("2024-01-04", force=True), lambda: table.run_backfill("20240104", "20240104")):
        with pytest.raises(NotArrivedError, match="--skip 2024-01-02 --skip 2024-01-03"):
            attempt()
    land(tmp_path, 2, 2)

    table.run("2024-01-04", skip=["2024-01-03"])

    assert_rows(table.current().select("id"), [["1"], ["2"], ["4"]], IDS)


@pytest.mark.slow
def test_skipping_the_date_itself_lets_the_next_night_and_a_replay_go_on(log, tmp_path):
    table = log("no times")
    for day in (1, 3):
        land(tmp_path, day, day)
    table.run("2024-01-01")
    table.run("2024-01-02", skip=["2024-01-02"])
    table.run("2024-01-03")
    for skip in ([], ["2024-01-02"]):
        assert table.run_backfill("2024-01-01", "2024-01-03", skip).changed_dates == []
    assert_rows(table.current().select("id"), [["1"], ["3"]], IDS)


@pytest.mark.ci
@pytest.mark.parametrize("kind", ["event times", *slow(*list(KINDS)[1:])])
def test_quiet_day_that_was_only_late_is_taken_in(log, tmp_path, kind):
    table = log(kind, quiet_days="absent")
    land(tmp_path, 1, 1)
    table.run("2024-01-01")
    table.run("2024-01-02")
    land(tmp_path, 4, 4)
    table.run("2024-01-04")
    land(tmp_path, 2, 2)

    assert "2024-01-02 has arrived" in " ".join(table.run("2024-01-05").notes)

    starts = [[str(day), f"2024010{day}"] for day in (1, 2, 4)]
    assert_rows(table.history().select("id", "sdate"), starts, f"{IDS}, sdate string")
    assert table.status().missing_dates == []


@pytest.mark.slow
@pytest.mark.parametrize("asked", ["20240103", "20240130"], ids=["short gap", "long gap"])
def test_half_written_missed_night_is_refused(new_hive_table, tmp_path, asked):
    put(tmp_path, {f"{day}/a.csv": "id\n1" for day in ("20240101", "20240102", "20240110", asked)})
    put(tmp_path, {"20240102/b.csv._COPYING_": "id"})
    table = new_hive_table(source={"path": f"{tmp_path}/{{date}}", "format": "csv"})
    table.run("20240101")
    with pytest.raises(NotArrivedError, match="still being written"):
        table.run(asked, catch_up=True)
    assert table.run(asked, catch_up=True, skip=["20240102"]).dates


@pytest.mark.parametrize(
    ("path", "whole", "late"),
    [
        ("user_*/{date}", ["user_0/{date}/a.csv", "user_1/{date}/a.csv"], "user_1"),
        pytest.param("*/{date}.csv", ["a/{date}.csv", "b/{date}.csv"], "b", marks=pytest.mark.ci),
        pytest.param("{date}/*.csv", ["{date}/a.csv", "{date}/_SUCCESS"], "_SUCCESS", marks=pytest.mark.ci),
        pytest.param("now", ["now/a.csv", "now/_SUCCESS"], "_SUCCESS", marks=pytest.mark.ci),
    ],
)
def test_day_that_lacks_a_part_of_the_day_before(new_hive_table, tmp_path, path, whole, late):
    def deliver(date, files):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)  # so only the ledger knows the day before
        put(tmp_path / "in", {name.format(date=date): f"id\n{n}" for n, name in enumerate(files)})

    table = new_hive_table(source={"path": f"{tmp_path}/in/{path}", "format": "csv"})
    deliver("20240101", whole)
    table.run("20240101")
    deliver("20240102", whole[:1])
    with pytest.raises(NotArrivedError, match=late):
        table.run("20240102")

    table.run("20240102", force=True)
    deliver("20240103", whole[:1])
    assert table.run("20240103").unchanged == 1


@pytest.mark.ci
def test_parts_after_an_adoption_in_a_backfill_and_with_no_requirements(new_hive_table, spark, tmp_path):
    put(tmp_path, {f"{shard}/2024010{day}.csv": f"id\n{shard}" for day, shard in ("1a", "1b", "2a", "2b", "3a")})
    source = {"path": f"{tmp_path}/*/{{date}}.csv"}
    table = new_hive_table(source=source)
    with pytest.raises(NotArrivedError, match="2024-01-03 lacks"):
        table.run_backfill("20240101", "20240103")
    table.load(spark.sql("SELECT 'a' AS id"), "20240102")
    with pytest.raises(NotArrivedError, match="2024-01-03 lacks"):
        table.run("20240103")
    config = {"table": table.config.table, "keys": ["id"], "source": {**source, "requires": []}}
    assert ZipperTable.from_config(spark, config).run("20240103").unchanged == 1


@pytest.mark.parametrize(
    ("expected", "found", "lacking"),
    [
        ("/a/ /b/", "/a/ /c/", ["/b/"]),
        ("/run_1/ /run_1/_SUCCESS", "/run_2/ /run_2/_SUCCESS", []),
        ("/run_1/ /run_1/_SUCCESS", "/run_2/", ["/run_1/_SUCCESS"]),
        ("/03/a/ /03/b/", "/04/a/", ["/03/a/", "/03/b/"]),
        ("ods.a", "ods.b", ["ods.a"]),
    ],
)
def test_directories_with_new_names_count_by_their_number(expected, found, lacking):
    assert parts.lacking(frozenset(expected.split()), frozenset(found.split())) == lacking


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["parquet", "delta"])
def test_late_partition_of_a_table_behind_a_view(new_hive_table, spark, provider):
    name, add = partitioned(spark, new_hive_table().config.table, provider)
    spark.sql(f"CREATE VIEW {name}_view AS SELECT * FROM {name}")
    query = f"SELECT 1 AS id, (SELECT count(*) FROM {name}_view WHERE dt = '{{date}}') AS n"
    table, strict = new_hive_table(source={"query": query}), new_hive_table(source={"query": query, "requires": [name]})
    add(1, "a")
    table.run("20240101")
    for each in (table, strict):
        with pytest.raises(NotArrivedError, match=f"partition in .*{name}"):
            each.run("20240102")
    add(2, "a")
    assert (table.run("20240102").unchanged, strict.run("20240102").inserted) == (1, 1)
    with pytest.raises(ConfigError, match="no table with partitions"):
        new_hive_table(source={"query": query, "requires": ["nowhere"]}).run("20240101")


@pytest.mark.slow
def test_query_tells_a_quiet_day_by_its_partition(new_hive_table, spark):
    name, add = partitioned(spark, new_hive_table().config.table)
    table = new_hive_table(changes={}, source={"query": f"SELECT id FROM {name} WHERE dt = '{{date}}'"})
    add(1, "a")
    table.run("20240101")
    with pytest.raises(NotArrivedError, match="no rows for 20240102"):
        table.run("20240102")
    add(2)
    add(3, "b")
    assert len(table.run("20240103").days) == 2
    assert_rows(table.current(), [["a"], ["b"]], IDS)


def test_exit_code(zipper, tmp_path):
    put(tmp_path, {"a.yaml": "{table: late.a, keys: [id], source: {path: '{date}.csv'}}", "b.yaml": "table: b"})
    assert "NotArrivedError" in zipper("run a.yaml --date 20240101", expect=7).err
    zipper("run a.yaml b.yaml --date 20240101", expect=2)
    zipper("run a.yaml --date 20240101 --skip 20240101")
