import pytest

from hookbus.masking.masker import Masker


@pytest.fixture(scope="session")
def masker():
    return Masker(b"a key for tests")
