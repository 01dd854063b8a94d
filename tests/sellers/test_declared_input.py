"""A required field is found wherever a seller declares it, and no complete request is refused."""

import gzip
import json

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from tests.support.stage import SHOP, Raw, failure
from x402_trust import PaymentRequiredError

pytestmark = pytest.mark.usefixtures("shop")

TEXT = {"type": "string"}
NEEDED = {"type": "string", "required": True}


def having(*required, **properties):
    """The schema of an object. A required field is text unless it is described."""
    return {"type": "object", "required": list(required), "properties": dict.fromkeys(required, TEXT) | properties}


def bazaar(method="POST", info=None, **parts):
    declared = {"info": {"input": {"type": "http", "method": method}} | (info or {})}
    return {"extensions": {"bazaar": declared | {"schema": {"properties": {"input": {"properties": parts}}}}}}


def version_1(method="POST", **declared):
    return {"offer": {"outputSchema": {"input": {"type": "http", "method": method} | declared}}}


def changed(quote, declaration):
    members = {name: value for name, value in declaration.items() if name != "offer"}
    return quote | {"extensions": {}, "accepts": [quote["accepts"][0] | declaration.get("offer", {})]} | members


def declare(stage, declaration):
    stage.quoting(lambda quote: quote.update(changed(quote, declaration)))


def multipart(**fields):
    request = httpx.Request("POST", SHOP, files=fields)
    return {"body": request.read(), "headers": {"Content-Type": request.headers["content-type"]}}


CITY = having("city")
IN_BODY = ({"body": {"town": "Oslo"}}, "the body lacks 'city'.", {"body": {"city": "Oslo"}})
IN_QUERY = ({}, "the query lacks 'city'.", {"url": f"{SHOP}?city=Oslo"})
NESTED = ({"body": {"to": {}}}, "the body lacks 'to.city'.", {"body": {"to": {"city": "Oslo"}}})
IN_HEADER = ({}, "the headers lack 'X-City'.", {"headers": {"x-cITY": "Oslo"}})

# The declaration, a request that falls short, the words of its refusal, and a complete request.
DECLARATIONS = {
    "nested": (bazaar(body=having("to", to=CITY)), *NESTED),
    "nested in a table": (version_1(bodyFields={"to": {"type": "object", "properties": {"city": NEEDED}}}), *NESTED),
    "nested by reference": (bazaar(body=having(to={"$ref": "#/$defs/To"}) | {"$defs": {"To": CITY}}), *NESTED),
    "nested and nullable": (bazaar(body=having(to={"anyOf": [CITY, {"type": "null"}]})), *NESTED),
    "text for an object": (bazaar(body=having(to=CITY)), {"body": {"to": "Oslo"}}, *NESTED[1:]),
    "in each item": (
        bazaar(body=having(stops={"type": "array", "items": CITY})),
        {"body": {"stops": [{"city": "Oslo"}, {}]}},
        "the body lacks 'stops[1].city'.",
        {"body": {"stops": [{"city": "Oslo"}]}},
    ),
    "in a body that is an array": (
        bazaar(body={"type": "array", "items": CITY}),
        {"body": [{}]},
        "the body lacks '[0].city'.",
        {"body": [{"city": "Oslo"}]},
    ),
    "allOf": (bazaar(body={"allOf": [having(town=TEXT), CITY]}), *IN_BODY),
    "in every alternative": (bazaar(body={"oneOf": [having("city", "zip"), CITY]}), *IN_BODY),
    "one or another": (
        bazaar(body={"anyOf": [CITY, having("lat", "lon")]}),
        {"body": {"lat": 1}},
        "the body lacks 'lon' or 'city'.",
        {"body": {"lat": 1, "lon": 2}},
    ),
    "input.properties": (version_1(**CITY), *IN_BODY),
    "input.properties of a GET": (version_1("GET", properties={"city": NEEDED}), *IN_QUERY),
    "input.properties in bazaar": (
        {"extensions": {"bazaar": {"schema": {"properties": {"input": CITY}}}}},
        *IN_BODY,
    ),
    "input.properties with parts": (version_1("GET", properties={"queryParams": CITY}), *IN_QUERY),
    "a bare field": (version_1(city=NEEDED), *IN_BODY),
    "inputSchema in input": (version_1(inputSchema=CITY), *IN_BODY),
    "inputSchema in the offer": ({"offer": {"inputSchema": CITY}}, *IN_BODY),
    "inputSchema in bazaar": ({"extensions": {"bazaar": {"inputSchema": {"queryParams": CITY}}}}, *IN_QUERY),
    "bodyParams": (version_1(bodyParams={"city": NEEDED}), *IN_BODY),
    "a table in bazaar's info": (bazaar(info={"input": {"bodyFields": {"city": NEEDED}}}), *IN_BODY),
    "headerFields": (version_1("GET", headerFields={"X-City": NEEDED}), *IN_HEADER),
    "headers in bazaar": (bazaar("GET", headers=having("X-City")), *IN_HEADER),
    "a form": (version_1(bodyParams=CITY), {"body": "town=Oslo"}, IN_BODY[1], {"body": "city=Oslo"}),
    "multipart": (version_1(bodyParams=CITY), multipart(town=("city", b"x")), IN_BODY[1], multipart(city=b"x")),
}


@pytest.mark.slow
@pytest.mark.parametrize(("declaration", "short", "words", "complete"), DECLARATIONS.values(), ids=DECLARATIONS)
def test_a_required_field_is_asked_for_wherever_it_is_declared(stage, declaration, short, words, complete):
    declare(stage, declaration)
    buyer = stage.buyer()

    refusal = failure(PaymentRequiredError, buyer.fetch, **{"url": SHOP} | short)

    assert (refusal.reason, stage.signed) == ("invalid_input", 0)
    assert refusal.message.endswith(f": {words}")
    assert buyer.fetch(**{"url": SHOP} | complete).charged


@pytest.mark.parametrize("declaration", [bazaar(body=CITY), version_1(bodyFields=CITY), {"inputSchema": CITY}])
@pytest.mark.parametrize("in_header", [{}, bazaar()], ids=["nothing", "only the method"])
def test_a_field_that_only_the_body_of_the_402_declares_is_asked_for(stage, declaration, in_header):
    def with_a_fuller_body(_, serve):
        if (reply := serve()).status != 402:
            return reply
        body = json.dumps(changed(json.loads(reply.body), declaration)).encode()
        return Raw(402, body, {"Payment-Required": reply.headers["Payment-Required"]})

    declare(stage, in_header)
    stage.on_seller = with_a_fuller_body
    buyer = stage.buyer()

    refusal = failure(PaymentRequiredError, buyer.fetch, url=SHOP, body={})

    assert (refusal.reason, "lacks 'city'" in refusal.message, stage.signed) == ("invalid_input", True, 0)
    assert buyer.fetch(SHOP, body={"city": "Oslo"}).charged


SUPPLIED = ("X-PAYMENT", "Payment-Signature", "Content-Type", "Content-Length", "Host", "Accept", "User-Agent")
COMPLETE = {
    "an absent optional parent": (bazaar(body=having(to=CITY)), {"body": {}}),
    "a null optional parent": (bazaar(body=having(to=CITY)), {"body": {"to": None}}),
    "an empty array": (bazaar(body=having("to", to={"type": "array", "items": CITY})), {"body": {"to": []}}),
    "an array where any type will do": (bazaar(body=having(to={"required": ["city"]})), {"body": {"to": [{}]}}),
    "text or an object": (bazaar(body=having("to", to={"oneOf": [TEXT, CITY]})), {"body": {"to": "Oslo"}}),
    "null where it is allowed": (
        bazaar(body=having("a", "b", "c", a={"type": ["string", "null"]}, b=TEXT | {"nullable": True}, c={})),
        {"body": dict.fromkeys("abc")},
    ),
    "a default": (bazaar("GET", queryParams=having("unit", unit=TEXT | {"default": "C"})), {}),
    "an alternative that needs nothing": (bazaar(body={"anyOf": [CITY, having()]}), {"body": {}}),
    "an alternative that describes less": (
        bazaar(body={"anyOf": [having("to", to=CITY), having("zip")]}),
        {"body": {"zip": "0150", "to": {}}},
    ),
    "a condition": (bazaar(body=having() | {"if": having("zip"), "then": CITY, "not": CITY}), {"body": {}}),
    "a value outside the enum": (bazaar(body=having("a", a={"enum": ["x"]})), {"body": {"a": "X"}}),
    "headers that are supplied": (version_1("GET", headerFields=dict.fromkeys(SUPPLIED, NEEDED)), {}),
    "a header that cannot be sent": (version_1("GET", headerFields={"城市": TEXT}), {}),
    "a key or a payment": (version_1("GET", headerFields={"Authorization": NEEDED | {"description": "or x402"}}), {}),
    "a nested query": (bazaar("GET", queryParams=having("to", to=CITY)), {"url": f"{SHOP}?to[city]=Oslo"}),
    "a nested form": (bazaar(body=having("to", to=CITY)), {"body": "to.city=Oslo"}),
    "a dotted name": (version_1(bodyFields={"to.city": NEEDED}), {"body": {"to": {"city": "Oslo"}}}),
    "the body of a GET in its query": (version_1("GET", bodyFields={"city": NEEDED}), {"url": f"{SHOP}?city=Oslo"}),
    "a field of the path": (version_1("GET", pathParams={"city": "Oslo"}, **CITY), {}),
    "fields named like keywords": (
        version_1(bodyFields={"type": NEEDED, "properties": {"type": "object"}, "required": TEXT}),
        {"body": {"type": "a"}},
    ),
    "fields named like parts": (version_1(**having("query", "body")), {"body": {"query": "a", "body": "b"}}),
    "an example that holds a schema": (bazaar(info={"input": {"body": {"shape": CITY}}}), {"body": {"shape": {}}}),
    "a long name": (bazaar(body=having("n" * 200)), {"body": {"n" * 200: "a"}}),
    "raw text": (version_1(bodyType="text", bodyFields={"text": NEEDED}), {"body": "Once upon a time"}),
    "many values": (bazaar(body=CITY), {"body": {"city": "Oslo", "samples": [0] * 300_000}}),
    "a packed body": (
        bazaar(body=CITY),
        {"body": gzip.compress(b'{"city": "Oslo"}'), "headers": {"Content-Encoding": "gzip"}},
    ),
    "a part's name without quotes": (
        bazaar(body=CITY),
        {
            "body": b"--b\r\ncontent-disposition: form-data; filename=a; name=city\r\n\r\nOslo\r\n--b--\r\n",
            "headers": {"Content-Type": "multipart/form-data; boundary=b"},
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("declaration", "complete"), COMPLETE.values(), ids=COMPLETE)
def test_a_complete_request_is_paid(stage, declaration, complete):
    declare(stage, declaration)

    assert stage.buyer().fetch(**{"url": SHOP} | complete).charged


def at_path(stage, path, declaration):
    url = f"https://paths.example.com{path}"
    stage.seller(url)
    declare(stage, declaration)
    return url


def unplaced(method, *required, **properties):
    """A declaration that does not say whether its fields belong in the path, the query or the body."""
    return version_1(method, **having(*required, **properties) | {"type": "http"})


@pytest.mark.parametrize(
    ("path", "declaration", "sent"),
    [
        ("/users/7", unplaced("GET", "id"), {}),
        ("/users/7", unplaced("DELETE", "id"), {"method": "DELETE"}),
        ("/api/v1/users/alice", unplaced("GET", "name"), {}),
        ("/0xabc", unplaced("GET", "address"), {}),
        ("/weather/59.9,10.7", unplaced("GET", "lat", "lon", lat={"type": "number"}), {}),
        ("/users/7/notes", unplaced("POST", "id", "text"), {"body": {"text": "a"}}),
        ("/users/7", version_1("GET", anyOf=[having("id"), having("email")]), {}),
    ],
)
def test_a_field_without_a_place_may_be_in_the_path(stage, path, declaration, sent):
    assert stage.buyer().fetch(at_path(stage, path, declaration), **sent).charged


@pytest.mark.parametrize(
    ("path", "declaration", "sent", "words"),
    [
        ("/search", unplaced("GET", "q"), {}, "the query lacks 'q'."),
        ("/api/v2/search", unplaced("GET", "q"), {}, "the query lacks 'q'."),
        ("/users/7", unplaced("GET", "id", "q"), {}, "the query lacks 'id', 'q'."),
        ("/users/list", unplaced("GET", "page", page={"type": "integer"}), {}, "the query lacks 'page'."),
        ("/chats/7", unplaced("POST", "id", "lines", lines={"type": "array"}), {"body": {}}, "the body lacks 'lines'."),
        ("/v1/images/generations", unplaced("POST", "prompt"), {"body": {"promt": "a"}}, "the body lacks 'prompt'."),
        ("/users/7", version_1("GET", queryParams=having("id")), {}, "the query lacks 'id'."),
        ("/users/7", version_1("GET", pathParams={"id": "7"}, **having("id", "q")), {}, "the query lacks 'q'."),
    ],
)
def test_a_field_that_the_path_cannot_supply_is_asked_for(stage, path, declaration, sent, words):
    refusal = failure(PaymentRequiredError, stage.buyer().fetch, url=at_path(stage, path, declaration), **sent)

    assert (refusal.reason, refusal.message.endswith(f": {words}"), stage.signed) == ("invalid_input", True, 0)


CHAT = bazaar(
    info={"output": {"type": "json", "example": {"reply": "你好"}}},
    headers=having("X-Team"),
    body=having(
        "messages",
        messages={"type": "array", "items": having("role", role=TEXT | {"enum": ["user", "\x1b[2Jsystem"]})},
        limit={"type": ["integer", "null"], "default": 5},
    ),
)


def test_the_refusal_has_the_types_enums_nesting_and_output_example(stage):
    declare(stage, CHAT)

    declared = failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP, body={}).input

    messages, limit = declared.body
    assert (messages.type, messages.item_type, messages.fields[0].enum) == ("array", "object", ["user", "[2Jsystem"])
    assert (limit.type, limit.default, declared.headers[0].name) == ("integer or null", "5", "X-Team")
    assert json.loads(declared.output_example) == {"reply": "你好"}


def test_the_command_shows_them(stage, cli):
    declare(stage, CHAT)

    shown = " ".join(cli("fetch", SHOP, fetch_max_usd="0.05").err.split())

    assert 'body messages[].role yes string One of "user", "[2Jsystem"' in shown
    assert all(words in shown for words in ("array of object", "Default: 5", "header X-Team yes", '{"reply": "你好"}'))


def test_a_schema_that_refers_to_itself_is_cut_to_a_size_that_can_be_shown(stage):
    itself = {"$ref": "#/$defs/Node"}
    wordy = {"description": "d" * 300, "enum": [f"{n}" * 50 for n in range(30)]}
    node = having("city", **{f"child{n}": itself for n in range(40)}) | wordy
    declare(stage, bazaar(body=itself | {"$defs": {"Node": node}}))

    declared = failure(PaymentRequiredError, stage.buyer().fetch, url=SHOP, body={}).input

    assert declared.body[1].fields[0].name == "city" and declared.body[1].enum[-1] == "..."
    assert len(declared.model_dump_json(exclude_defaults=True)) < 20_000


def test_references_that_multiply_without_end_require_nothing(stage):
    itself = {"$ref": "#/$defs/Loop"}
    declare(stage, bazaar(body=itself | {"$defs": {"Loop": {"allOf": [itself] * 16, "anyOf": [itself] * 16}}}))

    assert stage.buyer().fetch(SHOP, body={}).charged


NAMES = st.sampled_from("abc")
SCHEMAS = st.recursive(
    st.sampled_from([{}, TEXT, {"type": "null"}, {"type": ["object", "null"]}]),
    lambda inner: st.one_of(
        st.fixed_dictionaries(
            {"required": st.lists(NAMES, max_size=2, unique=True), "properties": st.dictionaries(NAMES, inner)},
            optional={"type": st.just("object")},
        ),
        st.fixed_dictionaries({"type": st.just("array"), "items": inner}),
        st.dictionaries(st.sampled_from(["allOf", "anyOf", "oneOf"]), st.lists(inner, min_size=1, max_size=3)),
    ),
    max_leaves=8,
)
VALUES = st.recursive(
    st.sampled_from([None, "text"]), lambda inner: st.dictionaries(NAMES, inner) | st.lists(inner, max_size=2)
)


@pytest.mark.slow
def test_no_body_that_a_validator_accepts_is_refused(stage):
    declaration = {}
    declare(stage, declaration)
    buyer = stage.buyer()

    @settings(max_examples=50, suppress_health_check=list(HealthCheck))
    @given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
    def check(schema, values):
        declaration.update(bazaar(body=having(value=schema)))
        for value in [value for value in values if Draft202012Validator(schema).is_valid(value)][:2]:
            assert buyer.fetch(SHOP, body={"value": value}, dry_run=True).quote

    check()
