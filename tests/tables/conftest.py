import pytest


@pytest.fixture
def write(tmp_path):
    def written(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return written
