"""A model's URL never leads into the user's network. Names and connections here are our own, and end on loopback."""

import socket

import anyio
import pytest
import trustme

from tests.support.proxy import Proxy, server_context
from tests.support.stage import GOODS, SHOP, Loopback, Raw, failure
from x402_trust import ArgumentError, PaymentRequiredError, ServiceError

pytestmark = pytest.mark.slow

PUBLIC, OTHER_PUBLIC = "93.184.215.14", "93.184.215.15"


class Network:
    """`names` has each host's addresses. A connection to PUBLIC reaches the stage over TLS, and no other is made."""

    def __init__(self, stage, monkeypatch, tmp_path):
        self.names, self.lookups, self.dialled = {"shop.example.com": [PUBLIC]}, [], []
        ca = trustme.CA()
        ca.cert_pem.write_to_path(tmp_path / "ca.pem")
        self.front = Proxy(stage, server_context(ca, "*.example.com"), "tls")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("NO_PROXY", "*")
        monkeypatch.setenv("no_proxy", "*")
        resolve, connect = socket.getaddrinfo, anyio.connect_tcp

        def getaddrinfo(host, port, *arguments, **options):
            if host in ("127.0.0.1", b"127.0.0.1"):
                return resolve(host, port, *arguments, **options)
            self.lookups.append(host)
            if host not in self.names:
                raise socket.gaierror(socket.EAI_NONAME, "not known")
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, 0)) for address in self.names[host]]

        async def connect_tcp(remote_host, remote_port, **options):
            if remote_host != "127.0.0.1":
                self.dialled.append(remote_host)
                if remote_host != PUBLIC:
                    raise ConnectionRefusedError
                remote_port = int(self.front.address.partition(":")[2])
            return await connect("127.0.0.1", remote_port, **options)

        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
        monkeypatch.setattr(anyio, "connect_tcp", connect_tcp)


@pytest.fixture
def network(stage, monkeypatch, tmp_path):
    stage.seller()
    network = Network(stage, monkeypatch, tmp_path)
    yield network
    network.front.close()


@pytest.fixture
def inside():
    """A service of the user's own."""
    with Loopback(lambda _: Raw(200, b"private")) as listener:
        yield listener


def redirecting(to):
    return lambda seen, serve: Raw(302, b"", {"Location": to}) if seen.target == "/old" else serve()


def test_a_name_is_resolved_once_and_the_payment_goes_to_the_address_that_was_judged(stage, network):
    def rebind(_seen, serve):
        network.names["shop.example.com"] = ["127.0.0.1"]
        reply = serve()
        reply.headers["Connection"] = "close"
        return reply

    stage.on_seller = rebind

    assert stage.buyer().fetch(SHOP).json() == GOODS
    assert (network.lookups, network.dialled) == (["shop.example.com"], [PUBLIC, PUBLIC])


def test_the_certificate_must_be_the_hosts(stage, network):
    network.names["shop.example.org"] = [PUBLIC]

    assert "certificate" in failure(ServiceError, stage.buyer().fetch, url="https://shop.example.org/").message


def test_a_hosts_next_address_is_tried(stage, network):
    network.names["shop.example.com"] = [OTHER_PUBLIC, PUBLIC]

    assert stage.buyer().fetch(SHOP).charged


@pytest.mark.parametrize(
    "addresses", [["127.0.0.1"], [PUBLIC, "127.0.0.2"], ["::1"], ["::ffff:127.0.0.1"], ["0.0.0.0"]]
)
def test_a_name_with_any_private_address_is_refused(stage, network, addresses):
    network.names["shop.example.com"] = addresses

    assert failure(ArgumentError, stage.buyer().fetch, url=SHOP).reason == "private_address"
    assert (network.dialled, stage.seen) == ([], [])


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "LOCALHOST.", "a.localhost", "2130706433", "0x7f.1", "[::1]"]
)
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_loopback_is_refused_however_it_is_spelt(stage, network, inside, host, scheme):
    target = inside.url.replace("http://127.0.0.1", f"{scheme}://{host}")

    assert failure(ArgumentError, stage.buyer().fetch, url=target).reason == "private_address"
    assert (inside.seen, network.dialled) == ([], [])


@pytest.mark.parametrize("target", ["http://shop.example.com/item", "ftp://shop.example.com/", "file:///etc/hostname"])
def test_only_https_is_fetched(stage, network, target):
    assert failure(ArgumentError, stage.buyer().fetch, url=target).reason == "insecure_url"
    assert network.dialled == []


@pytest.mark.parametrize("by_name", [False, True])
def test_a_redirect_is_judged_too(stage, network, inside, by_name):
    network.names["inside.example.com"] = ["127.0.0.1"]
    stage.on_seller = redirecting(inside.url.replace("127.0.0.1", "inside.example.com") if by_name else inside.url)

    assert failure(ArgumentError, stage.buyer().fetch, url="https://shop.example.com/old").reason == "private_address"
    assert inside.seen == []


def test_the_gate_judges_the_url_that_really_answered_and_headers_stay_at_their_origin(stage, shop):
    other = stage.seller("https://other.example.com/item").endpoint.resource
    stage.on_seller = redirecting(other)

    assert stage.buyer().fetch("https://shop.example.com/old", headers={"X-Key": "k"}).payment.subject == other
    assert ([seen.headers.get("x-key") for seen in stage.at_sellers], stage.reports) == (["k", None, None], [other])


def test_five_redirects_of_a_get_are_followed_and_none_of_a_post(stage, shop):
    stage.on_seller = redirecting("/old")

    assert failure(ServiceError, stage.buyer().fetch, url="https://shop.example.com/old").reason == "too_many_redirects"
    assert len(stage.at_sellers) == 6
    assert stage.buyer().fetch("https://shop.example.com/old", body="x").status_code == 302


@pytest.mark.parametrize("location", ["https://[", "javascript:alert(1)", "https://a b/", "//:0"])
def test_a_redirect_that_cannot_be_read_is_an_error_of_ours(stage, shop, location):
    stage.on_seller = redirecting(location)

    failure((ArgumentError, ServiceError), stage.buyer().fetch, url="https://shop.example.com/old")
    assert len(stage.at_sellers) == 1


def test_behind_a_proxy_a_name_is_judged_by_its_text(stage, internet):
    assert failure(ArgumentError, stage.buyer().fetch, url="https://wiki.internal/").reason == "private_address"
    assert internet.asked == []


@pytest.mark.parametrize("blocked", ["example.com", "SHOP.example.com", "*.example.com", "https://shop.example.com"])
def test_a_blocked_host_is_never_reached_even_if_it_is_trusted(stage, shop, blocked):
    buyer = stage.buyer(fetch_blocked=f"a.org, {blocked}", fetch_trusted="shop.example.com")

    assert failure(ArgumentError, buyer.fetch, url="https://Shop.Example.com./item").reason == "blocked_host"
    assert stage.buyer(fetch_blocked="hop.example.com").fetch(SHOP).charged


def test_only_the_very_origin_that_is_trusted_may_be_private(stage, inside):
    buyer = stage.buyer(fetch_trusted=inside.url)

    assert buyer.fetch(inside.url).text == "private"
    assert failure(ArgumentError, buyer.fetch, url=stage.url).reason == "private_address"


def test_a_trusted_origin_needs_no_report_until_its_payee_changes(stage, shop):
    buyer = stage.buyer(fetch_trusted="https://shop.example.com")
    assert (buyer.fetch(SHOP).decision.reasons[0].code, stage.reports) == ("trusted_origin", [])

    shop.pay_to = "0x" + "9" * 40
    refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP)

    assert (refusal.reason, list(refusal.approval.reasons), len(stage.sales)) == (
        "approval_required",
        ["payee_changed"],
        1,
    )
