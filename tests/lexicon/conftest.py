import pytest

from lexicon_files import serve_directory, write_lexicon


@pytest.fixture
def lexicon_directory(tmp_path):
    return write_lexicon(tmp_path / "lexicon")


@pytest.fixture
def server(lexicon_directory, isolated_cache):
    with serve_directory(lexicon_directory) as running_server:
        yield running_server
