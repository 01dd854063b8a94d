import pytest

from tests.official.market import Market, OnTasks, OnThreads
from tests.support.official import Books, Facilitator, score_service


@pytest.fixture
def facilitator(stage):
    with Facilitator(Books(stage.token)) as facilitator:
        yield facilitator


@pytest.fixture
def service(stage, facilitator):
    with score_service(stage, facilitator) as service:
        yield service


@pytest.fixture
def market(facilitator, monkeypatch):
    with Market(facilitator, monkeypatch) as market:
        yield market


@pytest.fixture(params=[OnThreads, OnTasks], ids=["sync", "async"])
def shopper(request):
    return request.param()
