import pytest

from tests.chain.anvil import Chain, anvil, compile_token
from tests.support.official import Facilitator, score_service


@pytest.fixture(scope="session")
def token():
    return compile_token()


@pytest.fixture
def chain(token, tmp_path):
    with anvil(tmp_path / "anvil.log") as url:
        yield Chain(url, token)


@pytest.fixture
def facilitator(chain):
    with Facilitator(chain.facilitator_wallet()) as facilitator:
        yield facilitator


@pytest.fixture
def service(stage, facilitator):
    """The official middleware, with the stage in front of it to lose requests and replies."""
    with score_service(stage, facilitator) as service:
        stage.on_request = service.relay
        yield service
