"""Proxies and a company's own CA. Every connection ends on loopback."""

import base64
import logging
import os
import socket
import ssl
import sys
import traceback

import certifi
import pytest
import trustme

from tests.support.proxy import Proxy, server_context
from tests.support.stage import failure, url
from x402_trust import ServiceError

NAME = "trust.example.com"
PASSWORD = "hunter2"


@pytest.fixture(scope="module")
def ca():
    return trustme.CA()


@pytest.fixture(autouse=True)
def _company_machine(monkeypatch, tmp_path, ca):
    """It trusts the CA, has no proxy yet, and resolves the service's name to loopback and no other name at all."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    resolve = socket.getaddrinfo

    def loopback_only(host, port, *more, **options):
        if host != "127.0.0.1" and (host not in (NAME, NAME.encode()) or port in (80, 443)):
            raise socket.gaierror(socket.EAI_NONAME, "not known")
        return resolve("127.0.0.1", port, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture
def start(stage, ca):
    proxies = []

    def start(kind="http", ca=ca):
        proxies.append(Proxy(stage, server_context(ca, NAME, "127.0.0.1"), kind))
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.close()


@pytest.fixture
def client(stage):
    return stage.client(api_base=f"https://{NAME}")


@pytest.mark.parametrize(
    ("variable", "kind"), [("HTTPS_PROXY", "http"), ("ALL_PROXY", "http"), ("all_proxy", "socks5")]
)
def test_a_purchase_goes_through_the_proxy_and_logs_no_secret(client, start, monkeypatch, caplog, variable, kind):
    proxy = start(kind)
    monkeypatch.setenv(variable, f"{kind}://me:{PASSWORD}@{proxy.address}")
    caplog.set_level(logging.DEBUG)

    assert client.trust_score(resource=url(1)).charged

    assert set(proxy.asked) == {f"{NAME}:443"}
    assert (PASSWORD.encode() if kind == "socks5" else base64.b64encode(f"me:{PASSWORD}".encode())) in proxy.heard
    assert "httpcore" in caplog.text
    assert not any(secret in caplog.text for secret in (PASSWORD, "/v1/x402-trust", "/rpc"))


@pytest.mark.parametrize(
    ("entry", "direct"),
    [("{name}:{port}", True), ("fd00::/8, .example.com", True), ("*", True), ("{name}:1", False), ("ample.com", False)],
)
def test_no_proxy_takes_names_and_ports(stage, start, monkeypatch, entry, direct):
    proxy, port = start(), start("tls").address.split(":")[1]
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", entry.format(name=NAME, port=port))

    assert stage.client(api_base=f"https://{NAME}:{port}").ecosystem_stats().verification.verified
    assert proxy.asked == ([] if direct else [f"{NAME}:{port}"])


@pytest.mark.parametrize(
    ("entry", "direct"),
    [("localhost, *", True), ("https://{name}", True), ("http://{name}", False), ("TRUST.example.com", True)],
)
def test_no_proxy_takes_schemes_and_a_star_among_other_entries(stage, start, monkeypatch, entry, direct):
    proxy, port = start(), start("tls").address.split(":")[1]
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    monkeypatch.setenv("NO_PROXY", entry.format(name=NAME))

    assert stage.client(api_base=f"https://{NAME}:{port}").ecosystem_stats().verification.verified
    assert proxy.asked == ([] if direct else [f"{NAME}:{port}"])


def test_loopback_never_goes_through_a_proxy_even_an_unusable_one(stage, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "gopher://127.0.0.1")

    assert stage.client().trust_score(resource=url(1)).charged


@pytest.mark.parametrize(
    ("scheme", "refusal", "says"),
    [
        ("http", b"HTTP/1.1 407 Not hunter2\r\nContent-Length: 0\r\n\r\n", "HTTP 407"),
        ("http", b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n", "HTTP 403"),
        ("https", b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n", "HTTP 403"),
        ("http", b"", "broke"),
        ("socks5", b"\x05\xff", "refused"),
        ("socks5", b"HTTP/1.1 400 Bad Request\r\n\r\n", "refused"),
        ("socks4", None, "cannot be used"),
    ],
)
def test_a_proxy_at_fault_is_named_without_its_password(client, start, monkeypatch, scheme, refusal, says):
    proxy = start(scheme)
    proxy.refusal = refusal
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:{PASSWORD}@{proxy.address}")

    error = failure(ServiceError, client.trust_score, resource=url(1))

    assert f"{proxy.address} (from HTTPS_PROXY)" in error.message
    assert (says in error.message, error.payment) == (True, None)
    assert PASSWORD not in "".join(traceback.format_exception(error))


@pytest.mark.parametrize("password", [PASSWORD, f"{PASSWORD}/#@x"], ids=["not running", "malformed"])
def test_a_proxy_that_cannot_be_reached_is_named(client, monkeypatch, password):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"http://me:{password}@{address}")

        error = failure(ServiceError, client.ecosystem_stats)

    assert f"{address} (from https_proxy)" in error.message
    assert PASSWORD not in "".join(traceback.format_exception(error))


@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does OpenSSL read the roots of the system")
def test_a_ca_that_is_installed_in_the_system_is_trusted(stage, start, monkeypatch, tmp_path):
    installed = trustme.CA()
    installed.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.delenv("SSL_CERT_FILE")
    # This is how OpenSSL is told to read the system's store, which a test cannot write to.
    monkeypatch.setattr(
        ssl.SSLContext, "set_default_verify_paths", lambda self: self.load_verify_locations(tmp_path / "system.pem")
    )
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: ssl.DefaultVerifyPaths(certifi.where(), *[None] * 5))

    assert stage.client(api_base=f"https://{start('tls', installed).address}").ecosystem_stats().verification.verified


@pytest.mark.parametrize("through_a_proxy", [False, True])
def test_an_unknown_ca_is_refused_with_the_way_to_trust_it(stage, start, monkeypatch, through_a_proxy):
    server = start("http" if through_a_proxy else "tls", trustme.CA())
    monkeypatch.setenv("HTTPS_PROXY", server.address)
    client = stage.client(api_base=f"https://{NAME if through_a_proxy else server.address}")

    error = failure(ServiceError, client.ecosystem_stats)

    assert ("certificate" in error.message, "SSL_CERT_FILE" in error.hint, stage.seen) == (True, True, [])


def test_a_trusted_certificate_for_another_name_is_refused(stage, start, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", start().address)

    error = failure(ServiceError, stage.client(api_base="https://other.example.com").ecosystem_stats)

    assert ("certificate" in error.message, stage.seen) == (True, [])


@pytest.mark.parametrize("name", ["missing.pem", "keys.json", "."])
def test_a_mistyped_ssl_cert_file_is_named(stage, start, monkeypatch, tmp_path, name):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / name))

    error = failure(ServiceError, stage.client(api_base=f"https://{start('tls').address}").ecosystem_stats)

    assert "SSL_CERT_FILE" in error.message
