import pytest

from tests.support.catalogs import LAKE


def slow(*values):
    """Parameters that only `make test-all` tries."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


# A Delta commit takes seconds. Where the format is not what is at risk, CI runs a test on Hive alone.
slow_on_delta = pytest.mark.parametrize("table_format", ["hive", *slow(LAKE)])
not_on_iceberg = pytest.mark.parametrize("table_format", ["hive", "delta"])
