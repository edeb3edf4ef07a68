import pytest

from tests.tuning.bench import Bench


@pytest.fixture
def bench():
    return Bench()
