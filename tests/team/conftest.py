import pytest


@pytest.fixture
def team(start):
    """A gateway with an operator's key, from which to make others."""
    return start(key="operators")
