import datetime as dt
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import types as T

from tests.support import model
from tests.support.frames import assert_rows, frame
from zipper_spark import OutOfOrderError, SchemaError
from zipper_spark.config.reading import load_config
from zipper_spark.history import comparison, duplicates, equality, guards, stretches, timeline
from zipper_spark.history.events.marks import marks
from zipper_spark.history.layout import Layout
from zipper_spark.model import column_rules, data_types
from zipper_spark.model.calendar import Calendar, Day, Window
from zipper_spark.model.schema import Schema
from zipper_spark.results import DayCounts

CONFIG = load_config({"table": "t", "keys": ["id"]})
LAYOUT = Layout(Schema([T.StructField("id", T.IntegerType()), T.StructField("status", T.StringType())]), CONFIG)
OPEN = "9999-12-31"


def january(day):
    return dt.date(2024, 1, 1) + dt.timedelta(days=day - 1)


def test_changed_and_deleted_sets(spark):
    previous = [[None, "a"], [1, "a"], [2, None], [3, ""], [4, "a"]]
    snapshot = [[None, "a"], [0, "a"], [1, "A"], [2, None], [3, None], [3, "x"]]
    old, new = (comparison.fingerprints(LAYOUT.pack(frame(spark, rows)), LAYOUT) for rows in (previous, snapshot))
    assert_rows(comparison.changed_set(new, old, LAYOUT).select("k0"), [[0], [1], [3], [3]], "k0 int")
    assert_rows(comparison.deleted_set(new, old, LAYOUT).drop("n0"), [[4]], "k0 int")
    assert_rows(comparison.repeated_keys(new, LAYOUT).drop("n0"), [[3]], "k0 int")


def test_winners(spark):
    rows = [
        [1, "a", 1],
        [1, "b", 2],
        [2, "a", 1],
        [2, "b", 1],
        [3, "a", None],
        [3, "a", None],
        [4, "a", None],
        [4, "b", 0],
    ]
    ranked = LAYOUT.pack(frame(spark, rows, "id int, status string, r int"), *marks(day="'d'"), "struct(r) rank")
    found = duplicates.winners(ranked, LAYOUT).selectExpr("c0", "if(is_tied, 'tie', c1) c1")
    assert_rows(found, [[1, "b"], [2, "tie"], [3, "a"], [4, "b"]], "c0 int, c1 string")


def test_splice_splits_merges_and_resumes(spark):
    before = [[1, "a", "20240101", "99991231"],
              [2, "a", "20240101", "20240102"], [2, "x", "20240103", "20240104"], [2, "a", "20240105", "99991231"],
              [3, "a", "20240101", "20240101"], [3, "a", "20240102", "99991231"]]  # fmt: skip
    versions = LAYOUT.pack_versions(frame(spark, before, "id int, status string, sdate string, edate string"))
    incoming = LAYOUT.pack(frame(spark, [[1, "b"], [4, "a"]]), "'2024-01-03' day", "'2024-01-05' until", "true present")

    after = timeline.spliced(
        timeline.gather(versions, incoming, LAYOUT), [Window(january(3), january(5))], LAYOUT, False
    )

    expected = [[1, "a", "2024-01-01", "2024-01-03"], [1, "b", "2024-01-03", "2024-01-05"],
                [1, "a", "2024-01-05", OPEN],
                [2, "a", "2024-01-01", OPEN],
                [3, "a", "2024-01-01", "2024-01-02"], [3, "a", "2024-01-02", OPEN],  # outside the window
                [4, "a", "2024-01-03", "2024-01-05"]]  # fmt: skip
    assert_rows(after.select("c0", "c1", "since", "until"), expected, "c0 int, c1 string, since string, until string")


def test_stretches_stop_at_changes_gaps_and_dates_that_stay(spark):
    dates = [january(day) for day in range(1, 71) if day != 10]
    ends = [day + dt.timedelta(days=1) for day in dates]
    rows = [[1, "b" if day == january(3) else "a", str(day)] for day in dates if day != january(66)]
    packed = LAYOUT.pack(frame(spark, rows, "id int, status string, day string"), "day")
    found = stretches.stretches(
        stretches.dates_of_rows(comparison.fingerprints(packed, LAYOUT, "day"), dates, LAYOUT), dates, ends, LAYOUT
    )
    spans = [(1, 3), (3, 4), (4, 10), (11, 64), (64, 66), (67, 71)]  # 64 starts the second word
    assert_rows(
        found.select("day", "until"), [[str(january(d)) for d in span] for span in spans], "day string, until string"
    )


def nullable(values):
    return st.none() | values


def few(*values):
    return nullable(st.sampled_from(values))


SMALL, WORDS = few(0, 1), few("", "a", "A", "a ", "aa", "null")
VALUES = {
    "struct<a:string,b:string,c:binary>": nullable(
        st.fixed_dictionaries({"a": WORDS, "b": WORDS, "c": few(b"", b"a")})
    ),
    "array<array<int>>": nullable(st.lists(nullable(st.lists(SMALL, max_size=2)), max_size=2)),
    "map<string,array<double>>": nullable(
        st.dictionaries(st.sampled_from("ab"), nullable(st.lists(few(0.0, -0.0, float("nan")), max_size=1)))
    ),
    "array<map<int,struct<a:float,b:boolean>>>": st.lists(
        nullable(
            st.dictionaries(
                st.sampled_from([0, 1]), nullable(st.fixed_dictionaries({"a": few(0.0, -0.0), "b": few(False)}))
            )
        ),
        max_size=2,
    ),
    "struct<a:decimal(30,2),b:decimal(4,2),c:date,d:timestamp,e:timestamp_ntz,f:byte,g:long>": st.fixed_dictionaries(
        {
            **dict.fromkeys("ab", few(Decimal("0.00"), Decimal("0.01"))),
            "c": few("1970-01-01"),
            **dict.fromkeys("de", few("1970-01-01 00:00:00", "1970-01-01 00:00:00.000001")),
            **dict.fromkeys("fg", few(0)),
        }
    ),
}


@pytest.mark.parametrize("type_", VALUES)
@settings(max_examples=12)
@given(data=st.data())
def test_fingerprints_agree_with_the_null_safe_comparison_and_the_model(spark, type_, data):
    values = data.draw(st.lists(VALUES[type_], min_size=20, max_size=20))
    rows = frame(spark, list(enumerate(values)), [("n", "int"), ("v", type_)])
    data_type = rows.schema["v"].dataType
    forms = rows.selectExpr(
        "n", f"{equality.comparable('v', data_type)} v", f"{equality.fingerprint([('v', data_type)])} f"
    )
    pairs = forms.alias("a").crossJoin(forms.alias("b")).selectExpr("a.n", "b.n", "a.v <=> b.v", "a.f = b.f").collect()
    for left, right, is_equal, has_same_fingerprint in pairs:
        assert is_equal == has_same_fingerprint == (model.canon(values[left]) == model.canon(values[right]))


TYPES = [T.ByteType(), T.IntegerType(), T.LongType(), T.FloatType(), T.DoubleType(), T.StringType(), T.DateType()]
TYPES += [
    T.DecimalType(5, 1),
    T.DecimalType(6, 2),
    T.DecimalType(6, 4),
    T.ArrayType(T.IntegerType()),
    T.ArrayType(T.LongType()),
]


def test_narrower_types_are_the_models():
    for source in TYPES:
        for target in TYPES:
            assert data_types.fits(source, target) == model.fits(source.simpleString(), target.simpleString())


def test_type_change_names_the_column_both_types_and_the_way_out():
    wider = Schema([T.StructField("ID", T.LongType()), LAYOUT.columns["status"]])
    with pytest.raises(SchemaError, match=r"'id' is int .* bigint .*source\.query.*--widen id=bigint"):
        column_rules.extend(LAYOUT.columns, wider, frozenset(), CONFIG, january(1))


def test_windows_end_at_the_next_date_that_stays():
    loaded = dict.fromkeys(map(january, (2, 4, 6)), Day(frozenset(), False))
    windows = Calendar(loaded, map(january, (1, 2, 3, 5, 7, 8))).windows(dt.date.max)
    assert windows == [(january(1), january(4)), (january(5), january(6)), (january(7), dt.date.max)]


def test_out_of_order_among_snapshots_gives_the_rollback_and_the_dates():
    loaded = {january(day): Day(frozenset(), partial=day == 2) for day in (1, 2, 3, 5)}
    with pytest.raises(
        OutOfOrderError, match=r"rollback CONFIG --date 2024-01-02.*2024-01-02 to 2024-01-03, 2024-01-05"
    ):
        Calendar(loaded, [january(2)]).require_in_order(january(2), partial=True)


def test_after_a_mistyped_year_the_advice_is_the_rollback():
    loaded = dict.fromkeys([january(1), dt.date(2204, 1, 2)], Day(frozenset(), partial=True))
    with pytest.raises(OutOfOrderError, match="rollback CONFIG --date 2204-01-02") as refusal:
        Calendar(loaded, [january(2)]).require_in_order(january(2), partial=True)
    assert "backfill" not in str(refusal.value)


@pytest.mark.parametrize(
    ("deleted", "unchanged", "refused"), [(50, 50, False), (51, 49, True), (98, 1, False), (1, 0, True)]
)
def test_guard(deleted, unchanged, refused):
    assert bool(guards.suspicion(DayCounts(january(1), deleted=deleted, unchanged=unchanged), CONFIG)) == refused
