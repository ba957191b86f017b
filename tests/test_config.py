import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.processes import ROOT
from tests.support.scenario import CONVENTIONS
from zipper_spark import ConfigError
from zipper_spark.config.reading import load_config
from zipper_spark.model.dates import as_ranges, describe, require_backfill_range, to_date

BASE = "table: dw.t\nkeys: [id]\n"


@pytest.fixture
def load(tmp_path):
    def load_content(content):
        (tmp_path / "t.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "t.yaml")

    return load_content


def test_examples_are_valid():
    configs = [load_config(path) for path in sorted((ROOT / "conf").glob("*.yaml"))]
    assert {config.partitioning.open_label for config in configs} == {"99991231", "3000-12-31"}
    assert len({config.table for config in configs}) == len(configs)


def test_column_names_survive_yaml(load):
    assert load("table: t\nkeys: [no, on, 010, null, 1e3]").keys == ("no", "on", "010", "null", "1e3")


@pytest.mark.parametrize("word", ["NULL", "null", "~", ""])
def test_word_for_null_keeps_its_spelling(load, word):
    config = load(f"{BASE}validity:\nsource:\n  path: a.csv\n  options:\n    header: no\n    nullValue: {word}")
    assert config.source.options == {"header": "false", "nullvalue": word}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_saved_on_windows(load, encoding):
    assert load(BASE.replace("\n", "\r\n").encode(encoding)) == load(BASE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BASE + "ignor: [a]", "Did you mean 'ignore'"),
        (BASE + "source: {tabel: a}", "source.tabel.*'table'"),
        (BASE + "keys: [other]", "line 3 repeats"),
        ("keys: [id]", "`table` is required"),
        ("table: t; drop\nkeys: [id]", "letters, digits"),
        ("- a", "must be a mapping"),
        (BASE + "format: hudi", "hive, delta, iceberg"),
        (BASE + "format: delta\nstored_as: orc", "`stored_as: orc` is for `format: hive`"),
        (BASE + "deletion_vectors: true", "is for `format: delta`"),
        (BASE + "max_deleted: 50", "from 0 to 1"),
        (BASE + "max_updated: 80", "from 0 to 1"),
        (BASE + "max_gap_days: 0", "every new date"),
        (BASE + "track: [a]\nignore: [b]", "not both"),
        (BASE + "ignore: [ID]", "is a key"),
        (BASE + "validity: {format: YYYYMMDD}", "not a date format"),
        (BASE + "validity: {format: dd-MM-yyyy}", "must sort"),
        (BASE + "source: {table: a, path: b.csv}", "exactly one"),
        (BASE + "source: {path: b.xlsx}", "source.format"),
        (BASE + "source:\n  path: {date}", "quotes"),
        (BASE + "source:\n  path: a.csv\n  options:\n    sep: |\n", "sep is empty"),
        (BASE + "source: {path: a.csv, options: {sep: a, SEP: b}}", "twice"),
        (BASE + "source: {path: a.json, empty_strings: true}", "for CSV"),
        (BASE + "source: {table: a, success_file: _SUCCESS}", "source.path only"),
        (BASE + "source: {jdbc: {url: 'jdbc:x'}}", "exactly one of `table` and `query`"),
        (BASE + "source: {jdbc: {url: 'postgresql://h/d', table: t}}", "must begin with jdbc:"),
        (BASE + "source: {jdbc: {url: 'jdbc:x', table: t}, date_column: dt}", "only the present"),
        (BASE + "changes:\n  delete_values: D, X", "as a list"),
        (BASE.encode() + "# 武汉".encode("gbk"), "UTF-8"),
        (BASE + "ignore: " + "[" * 5000, "nested"),
        pytest.param(BASE + "#" * 1_000_000, "limit", id="huge"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_mistake_is_named(load, content, message):
    with pytest.raises(ConfigError, match=message):
        load(content)


@pytest.mark.parametrize(
    "jdbc",
    [
        "url: 'jdbc:postgresql://h/d?user=u&password=s3cret'",
        "url: 'jdbc:mysql://u:s3cret@h/d'",
        "url: 'jdbc:oracle:thin:u/s3cret@h:1521:d'",
        "url: 'jdbc:sqlserver://h;Password=s3cret'",
        "url: 'jdbc:x', password: s3cret",
        "url: 'jdbc:x', options: {PASSWORD: s3cret}",
    ],
)
def test_password_in_the_file_is_refused_and_not_shown(load, jdbc):
    with pytest.raises(ConfigError, match="password_env") as refusal:
        load(f"{BASE}source: {{jdbc: {{table: t, {jdbc}}}}}")
    assert "s3cret" not in str(refusal.value)


@given(st.sampled_from(list(CONVENTIONS.values())), st.dates(dt.date(1, 1, 2), dt.date(3000, 12, 30)))
def test_run_reads_the_partitions_of_versions_that_last_until_its_date(convention, day):
    partitioning = load_config({"table": "t", "keys": ["id"], "validity": convention}).partitioning
    labels = [partitioning.label(day), partitioning.open_label, "no date"]
    assert partitioning.to_read(day, labels) == sorted(labels[:2])
    assert partitioning.to_read(day + dt.timedelta(days=1), labels) == [partitioning.open_label]


def test_dates():
    assert to_date("2024-02-29") == to_date(20240229) == to_date(dt.datetime(2024, 2, 29, 5))
    assert describe(as_ranges(dt.date(2024, 1, day) for day in (5, 1, 2))) == "2024-01-01 to 2024-01-02, 2024-01-05"
    for wrong in ("2023-02-29", "01/02/2024", "2024111"):
        with pytest.raises(ConfigError):
            to_date(wrong)
    with pytest.raises(ConfigError, match="limit"):
        require_backfill_range(dt.date(1024, 1, 1), dt.date(2024, 1, 1))
    with pytest.raises(ConfigError, match="open_end"):
        load_config({"table": "t", "keys": ["id"]}).validity.business_date("9999-12-31")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("changes: {time_column: at}", "need `time_zone`"),
        ("time_zone: Asia/Shanghi", "Did you mean 'Asia/Shanghai'"),
        ("changes: {format: canal}", "needs changes.columns"),
        ("changes: {format: canal, columns: id int, op_column: type}", "op_column is for a flat log"),
        ("changes: {columns: id int}", "goes with changes.format"),
        ("changes: {late_days: 3}", "needs event times"),
        ("changes: {upsert_values: [I, d]}", "'d' is in both"),
        ("changes: {select: {phone: null}}", "has no SQL"),
    ],
)
def test_mistakes_under_changes(load, text, cause):
    with pytest.raises(ConfigError, match=cause):
        load(BASE + text)


def test_null_values_are_taken_as_written(load):
    config = load(f"{BASE}time_zone: +08:00\nchanges: {{null_values: [NULL, '', 0000-00-00], keep_when_null: [all]}}")
    assert (config.time_zone, config.changes.null_values) == ("+08:00", ("NULL", "", "0000-00-00"))
    assert config.keeps_when_null("ALL") and not config.keeps_when_null("name")


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("validity: {type: timestamp}", "need `time_zone`"),
        ("validity: {grain: event}", "needs times of day"),
        ("validity: {type: timestamp, interval: closed}\ntime_zone: UTC", "half_open"),
        ("validity: {type: timestamp}\ntime_zone: UTC\npartition_by: [edate]", "Partition by its date"),
        ("validity: {type: timestamp, grain: event}\ntime_zone: UTC\nchanges: {op_column: op}", "event's time"),
        ("validity: {open_end: '0000'}", "does not sort after every date"),
        ("validity: {type: date, open_end: 9999-99-99}", "not a date"),
        ("partition_by: [sdate]", "takes the end column"),
        ("derived: {current: {column: dp, open: A}}", "both `open` and `closed`"),
        ("derived: {current: flag, version: FLAG}", "named twice"),
        ("derived: {surrogate_key: id}", "cannot be a key"),
        ("retired: [id]", "is a key"),
        ("source: {rename: {a: b, b: c}}", "renames that too"),
    ],
)
def test_shapes_that_cannot_work(load, shape, message):
    with pytest.raises(ConfigError, match=message):
        load(BASE + shape)


def test_rules_and_the_keys_around_them():
    rules = {"a": "x > 0", "b": {"check": "y", "else": "Hold"}, "taken back": None}
    source = {"path": "{date}.csv", "wait": "1h 30m", "recheck_days": 7}
    config = load_config({"table": "t", "keys": "id", "rules": rules, "keep_days": "forever", "source": source})

    assert [(rule.name, rule.otherwise) for rule in config.rules] == [("a", "refuse"), ("b", "hold")]
    assert (config.source.wait_seconds, config.keep_days) == (5400, float("inf"))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"rules": {"a": {"else": "hold"}}}, "needs `check`"),
        ({"rules": {"a": {"check": "x", "else": "drop"}}}, "refuse, hold, warn"),
        ({"rules": {"bad_rows": "hold"}}, "a key of its own"),
        ({"keep_days": "-1"}, "or `forever`"),
        ({"source": {"path": "{date}.csv", "wait": 30}}, "with its unit"),
        ({"source": {"path": "{date}.csv", "wait": "49h"}}, "limit of 48 hours"),
        ({"source": {"path": "now.csv", "recheck_days": 7}}, "keeps its past days"),
    ],
)
def test_mistakes_in_rules_and_the_keys_around_them(mistake, cause):
    with pytest.raises(ConfigError, match=cause):
        load_config({"table": "t", "keys": "id", **mistake})
