import gzip
import json
import ssl
from base64 import b64decode, b64encode, urlsafe_b64encode
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote_plus

from hypothesis import given, settings
from hypothesis import strategies as st

from wakeful.domain.hosts import host_to_grant, is_public
from wakeful.sandbox.network.bound import bind
from wakeful.sandbox.network.proxy import recognise
from wakeful.sandbox.network.reach import REGISTRIES, Reach, is_private_at
from wakeful.sandbox.network.scrubbing import Scrubber, swap

quick = settings(max_examples=60)
values = st.text('GHIJKLMNOPQRSTUVWXYZ/+"~?é', min_size=8, max_size=60)
fillers = st.binary(max_size=40)
cuts = st.lists(st.integers(0, 400), max_size=30)
names = st.sampled_from(["a.test", "b.a.test", "ba.test", "pypi.org", "pypi.org.a.test"])
addresses = st.ip_addresses().map(str) | st.sampled_from(
    ["127.0.0.1", "::1", "10.0.0.1", "198.18.0.1", "::ffff:a00:1", "64:ff9b::a00:1"]
)
ports = st.sampled_from([22, 80, 443, 8080])


def through(scrubber, data, cuts, encoding=b""):
    body, borders = scrubber.body(encoding), [0, *sorted(cuts), None]
    return b"".join(it for a, b in pairwise(borders) for it in body.feed(data[a:b])) + body.end()


@quick
@given(values, fillers, fillers, cuts, st.booleans())
def test_no_form_of_a_value_survives_however_the_reply_is_cut(value, before, after, cuts, packed):
    scrubber, raw = Scrubber([bind(value, [], "NAME")]), value.encode()
    whole = before + raw + after
    forms = [raw, json.dumps(value)[1:-1].encode(), quote_plus(value).encode()]
    data = b"\n".join([whole, *forms, raw + raw, b64encode(whole), urlsafe_b64encode(whole)])
    sent = gzip.compress(data[:30]) + gzip.compress(data[30:]) if packed else data
    shown = through(scrubber, sent, cuts, b"gzip" if packed else b"")
    assert shown == scrubber(data)
    assert len(shown) == len(data)
    assert not any(form in shown for form in forms)
    for line in shown.split(b"\n")[-2:]:
        with suppress(ValueError):
            assert raw[1:-1] not in b64decode(line, b"-_")


@quick
@given(st.binary(max_size=400), cuts)
def test_a_reply_without_the_value_is_unchanged(data, cuts):
    assert through(Scrubber([bind("ghp_R3alValu3", [])]), data, cuts) == data


@quick
@given(st.integers(1, 12))
def test_a_right_guess_waits_no_longer_than_a_wrong_one(length):
    scrubber = Scrubber([bind("ghp_R3alValu3", [])])
    guesses = (b"ghp_R3alValu3", b"hhp_R3alValu3")
    assert len({scrubber.split(b"data: " + it[:length])[0] for it in guesses}) == 1


@quick
@given(values, st.sampled_from(["", "ghp_", "sk-ant-oat01-"]))
def test_a_placeholder_keeps_the_shape_and_is_swapped_back(rest, prefix):
    secret = bind(prefix + rest, [], "NAME")
    token, value = secret.placeholder.encode(), secret.value.encode()
    assert secret.placeholder.startswith(prefix)
    assert len(token) == max(len(secret.value), len(prefix) + 16)
    assert token == bind(prefix + rest[::-1], [], "NAME").placeholder.encode()

    def headers(it):
        return [(b"Key", b"token " + it), (b"Authorization", b"basic " + b64encode(b"me:" + it))]

    assert swap(b"/", headers(token), [secret]) == (b"/", headers(value))


@quick
@given(names, ports, addresses, st.lists(names | st.sampled_from(["*", "*.a.test"])))
def test_names_open_no_private_address(name, port, address, granted):
    reach = Reach(tuple(granted), (*REGISTRIES, host_to_grant(address, port)))
    assert is_public(address) or not reach.permits(address, port, address)
    expected = reach.lists(name, port) and not is_private_at(name, address)
    assert reach.permits(name, port, address) == expected


@quick
@given(names, ports, addresses)
def test_the_grant_that_a_refusal_names_opens_it(name, port, address):
    assert not Reach().permits(name, port, address)
    is_private = is_private_at(name, address)
    assert Reach(private=True).permits(name, port, address) == is_private
    reach = Reach((host_to_grant(address if is_private else name, port),))
    assert reach.permits(name, port, address)
    assert not (is_private and reach.permits(name, port + 1, address))


def test_an_opening_is_not_judged_by_a_part_of_it():
    outgoing = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(ssl.SSLWantReadError):
        client.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="a.test").do_handshake()
    openings = {outgoing.read(): ("tls", "a.test"), b"\r\nget /\x80 HTTP/": ("http", None)}
    for whole, expected in openings.items():
        assert {recognise(whole[:end]) for end in range(1, len(whole), 3)} == {None}
        assert recognise(whole) == expected
    assert recognise(b"SSH-2.0-x\r\n") == recognise(b"\0\0\0\x08") == ("other", None)
