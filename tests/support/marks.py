import pytest

# A Delta commit takes seconds, and CI has 45 minutes: such a test runs there on Hive, and on both in `make test-all`.
slow_on_delta = pytest.mark.parametrize("table_format", ["hive", pytest.param("delta", marks=pytest.mark.slow)])
