import pytest

from tests.support.submitting import write_defaults


@pytest.fixture
def cluster_defaults(tmp_path, thrift_metastore):
    return write_defaults(tmp_path / "conf", thrift_metastore)
