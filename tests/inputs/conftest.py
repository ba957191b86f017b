import pytest

from tests.support.drops import put


@pytest.fixture
def landed(new_hive_table, tmp_path):
    """A table whose source is these files. The folder's name tries every path that becomes a pattern or a URI."""

    def create(files, path=None, keys=("id",), **source):
        folder = tmp_path / "a [1] 100%"
        put(folder, files)
        return new_hive_table(keys=keys, source={"path": f"{folder}/{path or next(iter(files))}", **source})

    return create
