import pytest

from tests.codegen.checkout import Checkout
from tests.codegen.invented import pages_for
from tests.codegen.site import serve
from tests.support.needs import ROOT, upstream


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout")


@pytest.fixture
def mirror():
    """The service's real documents."""
    directory = upstream("site")
    files = [path for path in directory.rglob("*") if path.is_file()]
    with serve({f"/{path.relative_to(directory).as_posix()}": path.read_text("utf-8") for path in files}) as served:
        yield served


@pytest.fixture
def site():
    """A site with the same facts, for the tests that do not depend on the service's wording."""
    with serve(pages_for(ROOT / "codegen/contract")) as served:
        yield served


@pytest.fixture
def elsewhere():
    """Another origin, which the build step must never contact."""
    with serve({}) as served:
        yield served
