"""The resolver and the network are stand-ins, so nothing connects even if the guard fails."""

import httpcore
import pytest

from fireclear.delivery import guard, webhook
from fireclear.delivery.transport import Transport
from fireclear.errors import Invalid
from fireclear.model.destinations import Destination, DestinationSpec
from fireclear.settings import Settings

PUBLIC, PUBLIC_V6 = "93.184.216.34", "2606:2800:220:1::1"
PRIVATE = [
    *["127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.169.254", "100.64.0.1"],
    *["0.0.0.0", "192.0.0.8", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"],
    *["::", "::1", "fe80::1", "fec0::1", "fd00:ec2::254", "ff0e::1", "2001:db8::1", "2001::1"],
    *["::ffff:127.0.0.1", "::127.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b::169.254.169.254"],
    *["64:ff9b:1::a00:1", "2002:7f00:1::", "2002:a9fe:a9fe::1"],
]


class Network(httpcore.NetworkBackend):
    def __init__(self, *answers, unreachable=(), ranges=""):
        self.answers, self.unreachable = list(answers), unreachable
        self.dialled, self.tls_names, self.written = [], [], b""
        self.transport = Transport(ranges, lambda host: self.answers.pop(0), self)

    def post(self, url):
        destination = Destination.new(DestinationSpec(url=url))
        return webhook.post(Settings(), destination, "id", b"{}", self.transport)[0]

    def connect_tcp(self, host, port, timeout=None):
        self.dialled.append(host)
        if host in self.unreachable:
            raise httpcore.ConnectError("unreachable")
        return Stream(self)


class Stream(httpcore.MockStream):
    def __init__(self, network):
        super().__init__([b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"] * 5)
        self.network = network

    def write(self, buffer, timeout=None):
        self.network.written += buffer

    def start_tls(self, ssl_context, server_hostname=None, timeout=None):
        self.network.tls_names.append(server_hostname)
        return self


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_is_refused_even_beside_a_public_one(address):
    network = Network([PUBLIC, address])
    assert "not a public address" in network.post("https://hooks.test/").error
    assert network.dialled == []
    with pytest.raises(Invalid, match="not a public address"):
        guard.check_url(f"https://[{address}]/" if ":" in address else f"https://{address}/", "")


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC_V6, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"])
def test_the_checked_address_is_dialled_under_the_hosts_own_name(address):
    network = Network([address], ["127.0.0.1"])
    assert network.post("https://hooks.test:8443/a b").error is None
    assert (network.dialled, network.tls_names) == ([address], ["hooks.test"])
    assert network.written.startswith(b"POST /a%20b HTTP/1.1\r\nHost: hooks.test:8443\r\n")


def test_a_connection_is_reused_for_its_own_host_only():
    network = Network([PUBLIC], [PUBLIC], ["10.0.0.1"])
    errors = [network.post(f"https://{host}.test/").error for host in "aabc"]
    assert network.tls_names == ["a.test", "b.test"]
    assert errors[:3] == [None] * 3
    assert "10.0.0.1 is not a public address" in errors[3]


def test_the_next_address_is_tried_when_one_is_unreachable():
    network = Network([PUBLIC_V6, PUBLIC], unreachable=[PUBLIC_V6])
    assert network.post("https://hooks.test/").error is None
    assert network.dialled == [PUBLIC_V6, PUBLIC]


def test_http_and_private_addresses_work_only_inside_the_allowed_ranges():
    ranges = "10.1.0.0/16, fd12::/16"
    network = Network(
        ["10.1.2.3"], ["fd12::1"], ["10.2.0.1"], [PUBLIC], ["64:ff9b::10.1.2.3"], ranges=ranges
    )
    errors = [network.post(f"http://{host}.test/").error for host in "abcde"]
    assert network.dialled == ["10.1.2.3", "fd12::1"]
    assert "needs https" in errors[3]
    guard.check_url("http://inside.test/", ranges)


@pytest.mark.parametrize(
    "url",
    [
        "http://hooks.test/hush",
        "https://localhost/hush",
        "https://app.LOCALHOST./hush",
        "https://2130706433/hush",
        "https://0x7f.1/hush",
        "https://hooks.test:hush@10.0.0.1/",
        "https://hooks.test/hush\n",
        "https:hooks.test/hush",
    ],
)
def test_a_url_that_could_never_work_is_refused_when_it_is_saved(url):
    with pytest.raises(Invalid) as refusal:
        guard.check_url(url, "")
    assert "hush" not in str(refusal.value)


def test_a_local_stack_accepts_loopback_and_https():
    ranges = "127.0.0.0/8,::1/128"
    for url in "http://localhost:3000/", "http://[::1]/", "https://hooks.test/":
        guard.check_url(url, ranges)
    with pytest.raises(Invalid, match="must use https"):
        guard.check_url("http://hooks.test/", ranges)
