"""The limits on what the site can make the build step download and hold."""

import gzip
import socket
import time
from types import SimpleNamespace

import pytest

from tests.codegen.checkout import UNREADABLE
from tests.codegen.site import INDEX, OPENAPI, PREVIEW, record, reply

pytestmark = pytest.mark.slow


def endless(chunk, pause):
    def answer(handler):
        reply(200)(handler)
        while True:
            handler.wfile.write(chunk)
            time.sleep(pause)

    return answer


def test_a_download_that_trickles_meets_its_deadline(checkout, site):
    site.pages["/llms.txt"] = endless(b" ", 0.02)
    run = checkout.fail(UNREADABLE, "refresh", site, "--deadline", "0.3")
    assert run.errors == ["/llms.txt did not arrive within 0.3 s"]


def test_a_download_without_end_meets_the_size_limit(checkout, site):
    site.pages[OPENAPI] = endless(b" " * 65536, 0)
    assert checkout.fail(UNREADABLE, "refresh", site).errors == ["/openapi.json is larger than 2,000,000 bytes"]


def test_a_compressed_download_is_never_unpacked(checkout, site):
    site.pages[OPENAPI] = reply(200, gzip.compress(gzip.compress(b" " * 5_000_000)), Content_Encoding="gzip, gzip")
    assert checkout.fail(UNREADABLE, "refresh", site).errors == [
        "/openapi.json came compressed, which was not asked for"
    ]


def test_redirects_come_to_an_end(checkout, site):
    site.pages[OPENAPI] = reply(302, Location=OPENAPI)
    assert checkout.fail(UNREADABLE, "refresh", site).errors == ["/openapi.json redirects more than 3 times"]


def test_an_index_of_too_many_schemas_is_refused_before_any_is_downloaded(checkout, site):
    site.pages[INDEX] = " ".join(f"s{number}.schema.json" for number in range(200))
    assert checkout.fail(UNREADABLE, "refresh", site).errors == ["the site names more than 100 schemas"]
    assert site.requests[-1] == INDEX


def test_a_site_that_is_down_is_unreadable(checkout):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        down = SimpleNamespace(url=f"http://127.0.0.1:{unused.getsockname()[1]}")
        assert checkout.fail(UNREADABLE, "drift", down).errors[0].startswith("/llms.txt could not be downloaded")


def test_from_must_be_a_web_address(checkout):
    directory = SimpleNamespace(url=checkout.root.as_uri())
    assert checkout.fail(UNREADABLE, "drift", directory).errors[0].endswith("is not an http or https URL")


def test_references_that_multiply_are_refused(checkout, site):
    levels = {f"d{n}": record(**{name: {"$ref": f"#/$defs/d{n + 1}"} for name in "abcdefgh"}) for n in range(12)}
    site.publish("bomb", {"$ref": "#/$defs/d0", "$defs": levels | {"d12": {"type": "string"}}})
    assert checkout.fail(UNREADABLE, "refresh", site).errors == ["/schemas/bomb.schema.json has more than 5,000 parts"]


@pytest.mark.parametrize("depth", [50, 100_000])
def test_deep_nesting_is_refused(checkout, site, depth):
    site.pages[PREVIEW] = '{"items":' * depth + "{}" + "}" * depth
    # In a process of its own: eth-account, which other tests import, lifts the recursion limit above the stack's.
    assert f"- {PREVIEW} is nested" in checkout.make("refresh", site).stdout
