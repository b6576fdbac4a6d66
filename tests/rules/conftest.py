import pytest

from tests.graph.overheads import short_collections, short_exports, short_interpretation  # noqa: F401


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    """A worker imports Problems and Programs from files in its working folder."""
    monkeypatch.chdir(tmp_path)
