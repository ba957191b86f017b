"""Shapes of table, and what the model's history looks like in each, worked out apart from the product's own code."""

import datetime as dt
from collections import Counter
from zoneinfo import ZoneInfo

from tests.support.frames import assert_rows

ZONE = "America/Sao_Paulo"
STATUS = {"column": "dp", "open": "ACTIVE", "closed": "EXPIRED"}
ALL_DERIVED = {"current": "is_current", "version": "version_no", "surrogate_key": "sk"}
SHAPES = {
    "derived": {"derived": ALL_DERIVED},
    "unpartitioned": {"partition_by": []},
    "by_flag": {
        "derived": {"current": STATUS, "surrogate_key": {"column": "sk", "type": "bigint"}},
        "partition_by": ["dp"],
    },
    "by_flag_and_end": {
        "validity": {"format": "yyyy/MM/dd"},
        "derived": {"current": STATUS, "version": "version_no"},
        "partition_by": ["dp", "edate"],
    },
    "by_month": {"validity": {"type": "date", "partition": "end_month", "partition_format": "yyyyMM"}},
    "null_end": {"validity": {"type": "date", "open_end": "none", "interval": "half_open"}},
    "text_end": {"validity": {"format": "yyyy-MM-dd", "open_end": "9999-99-99"}},
    "timestamps": {"validity": {"type": "timestamp"}, "derived": {"surrogate_key": "sk"}, "time_zone": ZONE},
    "dbt": {
        "validity": {"type": "timestamp", "open_end": "none"},
        "derived": {**ALL_DERIVED, "surrogate_key": {"column": "sk", "type": "bigint"}},
        "partition_by": [],
        "time_zone": ZONE,
    },
    "text_times_by_boolean": {
        "validity": {"format": "yyyy-MM-dd HH:mm:ss", "open_end": "9999-12-31 23:59:59"},
        "derived": {"current": "is_current"},
        "partition_by": ["is_current"],
        "time_zone": ZONE,
    },
}
PARTITIONINGS = ["unpartitioned", "by_flag", "by_flag_and_end", "by_month", "null_end"]


def _column(role):
    return role["column"] if isinstance(role, dict) else role


def _written(day, shape):
    kind, pattern = (shape.get("validity", {}).get(key, "") for key in ("type", "format"))
    if kind in ("timestamp", "timestamp_ntz"):
        return day.replace(tzinfo=ZoneInfo(shape["time_zone"]) if kind == "timestamp" else None).isoformat()
    pattern = "yyyy-MM-dd" if kind == "date" else pattern or "yyyyMMdd"
    for field, code in {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}.items():
        pattern = pattern.replace(field, code)
    return day.strftime(pattern)


def _end(until, shape):
    validity = shape.get("validity", {})
    if not until:
        open_end = validity.get("open_end", "9999-12-31")
        try:
            return _written(dt.datetime.combine(dt.date.fromisoformat(open_end), dt.time()), shape)
        except ValueError:
            return None if open_end == "none" else open_end
    has_times = "timestamp" in validity.get("type", "") or "HH" in validity.get("format", "")
    is_closed = validity.get("interval", "closed") == "closed" and not has_times
    return _written(dt.datetime.fromisoformat(until) - dt.timedelta(days=is_closed), shape)


def as_stored(versions, shape, expired_before=""):
    """Each version's data columns, start, end, flag and number. The first column is the key."""
    derived, counted, rows = shape.get("derived", {}), Counter(), []
    for *values, since, until in sorted(versions, key=lambda version: version[-2]):
        row = [*values, _written(dt.datetime.fromisoformat(since), shape), _end(until, shape)]
        if flag := derived.get("current"):
            row.append(flag["closed" if until else "open"] if isinstance(flag, dict) and "open" in flag else not until)
        if "version" in derived:
            counted[values[0]] += 1
            row.append(counted[values[0]])
        if not until or until > expired_before:
            rows.append(row)
    return rows


def assert_history(table, versions, columns, shape=None, **options):
    assert_versions(table.history(), versions, columns, shape or {}, **options)


def assert_versions(history, versions, columns, shape, expired_before="", untracked=()):
    """`verify` checks the surrogate keys."""
    validity, derived = shape.get("validity", {}), shape.get("derived", {})
    ends = [validity.get("start", "sdate"), validity.get("end", "edate")]
    expected = [*columns, *((name, validity.get("type", "string")) for name in ends)]
    names = [_column(derived[role]) for role in ("current", "version") if role in derived]
    expected += [(name, dict(history.dtypes)[name]) for name in names]
    kept = [position for position, (name, _) in enumerate(expected) if name not in untracked]
    rows = [[row[position] for position in kept] for row in as_stored(versions, shape, expired_before)]
    uncompared = [_column(derived[role]) for role in ("surrogate_key", "start_copy") if role in derived]
    assert_rows(history.drop(*untracked, *uncompared), rows, [expected[position] for position in kept])
