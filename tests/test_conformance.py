import pytest

from tests.support.catalogs import LAKE
from tests.support.scenario import CASES, CONVENTIONS, run_case

QUICK = {"hive": range(0, len(CASES), 15), LAKE: (22,)}
IN_CI = {"hive": range(1, len(CASES), 12), LAKE: (42,)}


def cases():
    for table_format, quick in QUICK.items():
        for number, case in enumerate(CASES):
            convention = list(CONVENTIONS)[(number + number // 4 + (table_format == LAKE)) % len(CONVENTIONS)]
            marks = [] if number in quick else pytest.mark.ci if number in IN_CI[table_format] else pytest.mark.slow
            yield pytest.param(table_format, case, convention, marks=marks, id=f"{table_format}-{case['name']}")


@pytest.mark.parametrize(("table_format", "case", "convention"), list(cases()))
def test_case(new_table, case, convention, request):
    if CASES.index(case) % 3 == 0:
        request.getfixturevalue("as_if_large")
    run_case(new_table, case, convention)
