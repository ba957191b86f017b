"""Text as typed values: the value that was written, or none."""

from contextlib import suppress

import pytest
from pyspark.sql import types as T

from tests.support.frames import assert_rows, frame
from zipper_spark.history import strict
from zipper_spark.inputs import json_columns
from zipper_spark.inputs.spelling import parsed_once, spelling_of
from zipper_spark.records import scalars
from zipper_spark.spark.settings import temporarily

TYPES = {
    "int": T.IntegerType(),
    "decimal": T.DecimalType(9, 2),
    "float": T.FloatType(),
    "double": T.DoubleType(),
    "boolean": T.BooleanType(),
    "date": T.DateType(),
    "timestamp": T.TimestampType(),
    "ntz": T.TimestampNTZType(),
}
TEN = "2024-01-05 10:00:00"
# The type, the reader's options, the texts that load with their values, and those that are refused.
CASES = [
    ("int", {}, {"+07": "7", " 7 ": "7", "7.0": "7"}, ["7.4", "1.000", "1,000", "1.2E+3", "2147483648", "7x", "-"]),
    ("int", {"locale": "de-DE"}, {"1.000": "1000", "7,0": "7"}, ["7,5", "7.5"]),
    (
        "decimal",
        {},
        {"1,234.50": "1234.50", "12,34,567": "1234567.00", "7.500": "7.50", "-.5": "-0.50", "1E+3": "1000.00"},
        ["12,50", "0,123", "1.234,50", "1.2349", "9.999", "0.001", "1e-9", "12345678", "NaN", "$5", "5%", "(5)"],
    ),
    ("decimal", {"locale": "de-DE"}, {"12,50": "12.50", "1.234,50": "1234.50", "1.234": "1234.00"}, ["12.50", "1,234"]),
    ("decimal", {"locale": "fr-FR"}, {"1\u202f234,5": "1234.50", "\u22121,5": "-1.50"}, ["1 23,5"]),
    ("float", {}, {"0.1": "0.1", "3.14159265": "3.1415927", "-Inf": "-Infinity"}, ["1e39", "1e-50", "16777217", "1f"]),
    (
        "double",
        {"nanvalue": "n/a"},
        {"0.10000000000000001": "0.1", "1e300": "1.0E300", "0e0": "0.0", "NaN": "NaN", "n/a": "NaN"},
        ["1e400", "9007199254740993", "12,5", "0x1p3"],
    ),
    ("double", {"locale": "de-DE"}, {"1,5": "1.5", "1.234": "1234.0"}, ["1.5"]),
    ("boolean", {}, {"TRUE": "true", "0": "false"}, ["2", "true-ish"]),
    (
        "date",
        {},
        {"2024-1-5": "2024-01-05", "2024-01-05T00:00:00.000Z": "2024-01-05", "9999-12-31": "9999-12-31"},
        ["2024-01-05 junk", TEN, "2024", "2024-01", "44941", "2023-02-29", "01/02/2024", "0000-00-00"],
    ),
    (
        "date",
        {},
        dict.fromkeys(["2024/1/5", " 2024.01.05", "2024年1月5日", "2024/01/05 0:00"], "2024-01-05"),
        ["2024/13/1", "24/1/5", "2024/1.5", "2024/1/5/6", "2024/1/5 10:00", "2024.01"],
    ),
    ("timestamp", {}, {"2024/1/5 10:00": TEN, "2024年1月5日 10:00:00": TEN}, ["2024/1/5 10:00 PM", "1/5/2024 10:00"]),
    ("timestamp", {"timestampformat": "yyyy/dd/MM HH:mm"}, {"2024/05/01 10:00": TEN}, []),
    ("date", {"dateformat": "dd.MM.yyyy"}, {"05.01.2024": "2024-01-05"}, ["05.01.2024 x", "31.02.2024", "2024-01-05"]),
    (
        "timestamp",
        {},
        {
            "2024-01-05T18:00:00+08:00": TEN,
            "2024-01-05 10:00": TEN,
            f"{TEN} UTC": TEN,
            f"{TEN}.123456000": f"{TEN}.123456",
            "2024-01-05": "2024-01-05 00:00:00",
        },
        [f"{TEN}.1234567", f"{TEN} junk", "10:00:00", "44941", "2024-01-05 25:00:00", f"{TEN} PM"],
    ),
    (
        "timestamp",
        {"timezone": "America/New_York"},
        {"2024-01-05 05:00:00": TEN, f"{TEN}Z": TEN},
        ["2024-03-10 02:30:00"],
    ),
    (
        "timestamp",
        {"timestampformat": "dd/MM/yyyy HH:mm:ss.SSSSSSS"},
        {"05/01/2024 10:00:00.0000000": TEN},
        ["05/01/2024 10:00:00.0000001", "05/01/2024 10:00:00.0 x"],
    ),
    ("ntz", {}, {"2024-01-05T10:00:00": TEN}, [f"{TEN}+08:00", f"{TEN}.0000001"]),
]


@pytest.mark.parametrize("ansi", ["true", pytest.param("false", marks=pytest.mark.ci)])
@pytest.mark.parametrize(("kind", "options", "loaded", "refused"), CASES, ids=[f"{c[0]}{list(c[1])}" for c in CASES])
def test_value_is_exact_or_none(spark, kind, options, loaded, refused, ansi):
    expected = [*loaded.items(), *((text, None) for text in [*refused, None])]
    with temporarily(spark, {"spark.sql.ansi.enabled": ansi, "spark.sql.session.timeZone": "UTC"}):
        spelling = spelling_of(spark, options, "text")
        texts = frame(spark, [[text] for text, _ in expected], "text string")
        values = texts.selectExpr("text", f"string({strict.from_text('text', TYPES[kind], spelling)}) AS value")
        assert_rows(parsed_once(values), expected, "text string, value string")


@pytest.mark.parametrize(("kind", "options", "loaded", "refused"), CASES, ids=[f"{c[0]}{list(c[1])}" for c in CASES])
def test_json_strings_are_read_by_the_same_rules(spark, kind, options, loaded, refused):
    spelling = spelling_of(spark, options, "text").in_zone(options.get("timezone", "UTC"))
    read = scalars.reader(TYPES[kind], json_columns.rules_of(spelling, keeps_spacing=True))

    def in_python(text):
        with suppress(ValueError, ArithmeticError):
            return str(read(text))

    expected = [*loaded.items(), *((text, None) for text in refused)]
    carried = frame(spark, [[text, in_python(text)] for text, _ in expected], "text string, carried string")
    typed = json_columns.typed(f"CAST(carried AS {scalars.carrier(TYPES[kind]).simpleString()})", TYPES[kind], spelling)
    with temporarily(spark, {"spark.sql.ansi.enabled": "true", "spark.sql.session.timeZone": "UTC"}):
        values = parsed_once(carried.selectExpr("text", f"string({typed}) AS value"))
        assert_rows(values, expected, "text string, value string")
