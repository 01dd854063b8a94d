"""The service signs in JavaScript. Its numbers and its key order must give the same bytes here."""

import json
import subprocess
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nacl.signing import SigningKey

from tests.support.needs import program
from tests.support.stage import failure
from tests.support.strategies import json_values, numbers
from x402_trust import VerificationError, verify
from x402_trust.verification.envelope import to_base64url

KEY = SigningKey(bytes(range(32)))
KEYS = {"keys": [{"keyId": "test", "publicKey": to_base64url(bytes(KEY.verify_key))}]}

NODE_CANONICALISER = """
const canonical = (v) =>
  Array.isArray(v) ? `[${v.map(canonical)}]`
  : v && typeof v === "object" ? `{${Object.keys(v).sort().map((k) => `${JSON.stringify(k)}:${canonical(v[k])}`)}}`
  : JSON.stringify(v);
require("readline").createInterface({ input: process.stdin })
  .on("line", (line) => console.log(canonical(JSON.parse(line))));
"""


def signed(wire, canonical):
    """The object `wire`, with a signature over `canonical` that is made without our canonicaliser."""
    block = {"alg": "Ed25519", "canon": "RFC8785", "hash": "SHA-256", "keyId": "test"}
    block |= {"digest": sha256(canonical).hexdigest(), "value": to_base64url(KEY.sign(canonical).signature)}
    return f'{{"signature": {json.dumps(block)}, {wire[1:]}'


@pytest.mark.parametrize(
    ("wire", "canonical"),
    [
        ('{"n": 0.00001}', '{"n":0.00001}'),
        ('{"n": 1e-7}', '{"n":1e-7}'),
        ('{"n": 85.0}', '{"n":85}'),
        ('{"n": -0.0}', '{"n":0}'),
        ('{"n": 10000000000000000}', '{"n":10000000000000000}'),
        ('{"n": 1000000000000000000000}', '{"n":1e+21}'),
        ('{"\\uff5e": 1, "\\ud83d\\ude00": 2, "é": 3, "z": 4}', '{"z":4,"é":3,"😀":2,"\uff5e":1}'),
        ('{"s": "\\u2028\\u007f\\u001f\\/"}', '{"s":"\u2028\x7f\\u001f/"}'),
        ('{"s": "\\\\\\"' + "[" * 100 + '"}', '{"s":"\\\\\\"' + "[" * 100 + '"}'),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_javascript_s_spellings_verify(wire, canonical):
    assert verify(signed(wire, canonical.encode()), keys=KEYS).verified


@pytest.fixture(scope="module")
def node():
    with subprocess.Popen(
        [program("node"), "-e", NODE_CANONICALISER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:

        def canonicalise(wire):
            process.stdin.write(wire.encode() + b"\n")
            return process.stdout.readline().removesuffix(b"\n")

        yield canonicalise


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(numbers), st.dictionaries(st.text(), json_values, max_size=5))
def test_whatever_node_canonicalises_verifies(node, values, members):
    wire = json.dumps({"numbers": values, "members": members})

    assert verify(signed(wire, node(wire)), keys=KEYS).verified


@given(st.sampled_from(["alg", "canon", "hash", "keyId", "digest", "value"]), json_values)
def test_no_other_value_in_the_signature_block_passes(name, value):
    document = json.loads(signed('{"n": 1}', b'{"n":1}'))
    document["signature"][name] = value

    assert failure(VerificationError, lambda: verify(document, keys=KEYS)).reason in ("bad_signature", "unknown_key")


@settings(max_examples=500)
@given(st.data())
def test_a_changed_byte_is_refused_unless_the_data_is_the_same(data):
    genuine = signed('{"a":[1.5,"x",null],"b":{"c":true}}', b'{"a":[1.5,"x",null],"b":{"c":true}}').encode()
    changed = bytearray(genuine)
    changed[data.draw(st.integers(0, len(genuine) - 1))] = data.draw(st.integers(0, 255))

    try:
        verify(bytes(changed), keys=KEYS)
    except VerificationError:
        assert changed != genuine
    else:
        assert json.loads(changed) == json.loads(genuine)
