"""One attempt, over real sockets."""

import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate

from standardwebhooks import Webhook

from fireclear import clock
from fireclear.delivery import webhook
from fireclear.delivery.transport import Transport
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.settings import Settings
from tests.support.emulator import free_port
from tests.support.programs import program
from tests.support.receiver import Receiver

LOOPBACK = "127.0.0.0/8"
SETTINGS = Settings(allowed_ranges=LOOPBACK)


def post(url, transport=None, settings=SETTINGS):
    destination = Destination.new(DestinationSpec(url=url))
    return webhook.post(settings, destination, "id", b"{}", transport or Transport(LOOPBACK))


@contextmanager
def replying(start, repeated=b"", pause=0):
    """A server that sends `start`, and then `repeated` for as long as anyone listens."""

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.recv(65_536)
            client.sendall(start)
            while repeated:
                client.sendall(repeated)
                time.sleep(pause)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/hush"


def test_a_webhook_is_signed_and_carries_the_destinations_headers_and_login(receiver):
    url = receiver.url.replace("//", "//user:p%40ss@")
    destination = Destination.new(DestinationSpec(url=url, headers={"X-Desk": "FX"}))
    for _ in range(2):
        webhook.post(SETTINGS, destination, "id", '{"é": 1}'.encode())
    first, second = receiver.requests
    assert Webhook(destination.secret).verify(first.body, first.headers) == {"é": 1}
    assert (first.headers["x-desk"], first.headers["authorization"]) == ("FX", "Basic dXNlcjpwQHNz")
    assert first.headers["host"] == f"127.0.0.1:{receiver.port}"
    assert first.connection == second.connection


def test_a_receiver_that_restarted_gets_a_new_connection():
    transport = Transport(LOOPBACK)
    with Receiver() as first:
        post(first.url, transport)
    with Receiver(port=first.port):
        assert post(first.url, transport)[0].error is None


def test_redirects_and_proxies_are_not_followed(receiver, monkeypatch):
    with Receiver() as elsewhere:
        for name in "HTTP_PROXY", "http_proxy", "ALL_PROXY":
            monkeypatch.setenv(name, f"http://127.0.0.1:{elsewhere.port}")
        for name in "NO_PROXY", "no_proxy":
            monkeypatch.delenv(name, raising=False)
        receiver.answer = lambda request: (307, {"Location": elsewhere.url})
        assert "redirects are not followed" in post(receiver.url)[0].error
    assert elsewhere.requests == []


def test_retry_after_is_read_as_seconds_or_a_date(receiver):
    def asked(text):
        receiver.answer = lambda request: (503, {"Retry-After": text})
        return post(receiver.url)[1] / clock.SECOND

    assert [asked(text) for text in ("120", "-5", "soon", formatdate(0))] == [120, 0, 0, 0]
    assert 3_000 < asked(formatdate(time.time() + 3_600, usegmt=True)) <= 3_600


def test_a_reply_that_trickles_for_ever_times_out():
    settings = Settings(webhook_seconds=0.3)
    with replying(b"HTTP/1.1 200 OK\r\nx: ", b"x", pause=0.05) as url:
        assert post(url, None, settings)[0].error == "no answer within 0.3 s"


def test_an_endless_body_is_not_read():
    with replying(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 65_536) as url:
        assert post(url)[0].error is None


def test_failures_are_described_without_the_path():
    with replying(b"POST /hush HTTP/1.1\r\n\r\n") as url:
        assert post(url)[0].error == "the connection ended without a valid HTTP reply"
    refused = post(f"http://127.0.0.1:{free_port()}/hush")[0].error
    assert "refused" in refused
    assert "hush" not in refused


def test_the_certificate_is_checked_against_the_hosts_name(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hooks.test"
    files = ["-addext", "subjectAltName=DNS:hooks.test", "-keyout", key, "-out", certificate]
    openssl = program("openssl", "apt-get install openssl")
    subprocess.run([openssl, *command.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    def resolve(host):
        return ["127.0.0.1"]

    trusting = Transport(
        LOOPBACK, resolve, trusted=lambda: ssl.create_default_context(cafile=certificate)
    )
    with Receiver(tls=tls) as receiver:
        url = f"https://hooks.test:{receiver.port}/"
        assert post(url, trusting)[0].error is None
        assert "mismatch" in post(url.replace("hooks", "other"), trusting)[0].error
        assert "certificate verify failed" in post(url, Transport(LOOPBACK, resolve))[0].error
    assert len(receiver.requests) == 1
