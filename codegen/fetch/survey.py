"""Finds and reads every document on the site, and builds a contract from them."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass

import httpx

from codegen.contracts import Contract
from codegen.errors import SiteError, quoted
from codegen.fetch import keys, manual, openapi
from codegen.fetch.schemas import Document, Reducer
from codegen.fetch.site import Site, json_object
from codegen.shapes import Shape

INDEX = "/schemas"
# The service has about fifteen schemas.
MAX_SCHEMAS = 100
SCHEMA_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"

_SUFFIX = ".schema.json"
_LINK_PATH = re.compile(rf"(?:/[A-Za-z0-9_-][A-Za-z0-9_.-]{{0,63}}){{0,8}}/({SCHEMA_NAME})\.schema\.json")


@dataclass(frozen=True)
class Survey:
    contract: Contract
    notes: list[str]


def survey(base: str, known_types: Iterable[str], deadline: float) -> Survey:
    async def run() -> Survey:
        async with httpx.AsyncClient(timeout=None) as client:
            return await read_site(Site(base, client, deadline), known_types)

    return asyncio.run(run())


async def read_site(site: Site, known_types: Iterable[str]) -> Survey:
    notes: list[str] = []
    manual_text = await site.required_text(manual.PATH)
    facts = manual.read_manual(manual_text)
    api_text = await site.required_text(openapi.PATH)
    api = json_object(openapi.PATH, api_text)
    key_text = await site.text(keys.PATH)
    index = await site.text(INDEX)
    if index is None:
        notes.append(f"{INDEX} is not on the site, so schemas were looked for by name only")

    links = _linked(site, "\n".join([manual_text, api_text, index or ""]), notes)
    names = {*known_types, *_named_types(manual_text), *_named_types(api_text), *links}
    if len(names) > MAX_SCHEMAS:
        raise SiteError(f"the site names more than {MAX_SCHEMAS} schemas")
    paths, documents = {}, {}
    for name in sorted(names):
        # Try the usual path first, which is the one that answers give in `$schema`. An outdated link then cannot hide
        # the schema at that path.
        for path in dict.fromkeys([f"{INDEX}/{name}{_SUFFIX}", *links.get(name, ())]):
            if (text := await site.text(path)) is not None:
                paths[name], documents[path] = path, json_object(path, text)
                break
    if absent := sorted(names - paths.keys()):
        notes.append(f"no schema is published for {', '.join(absent)}")

    def sibling(link: str) -> Document | None:
        return documents.get(site.path_of(link) or "")

    contract = Contract(
        manual=facts,
        openapi=openapi.read_openapi(api, Reducer(openapi.PATH, sibling, notes)),
        keys={} if key_text is None else keys.read_keys(keys.PATH, json_object(keys.PATH, key_text)),
        schemas={
            name: _answer_shape(path, documents[path], Reducer(path, sibling, notes))
            for name, path in paths.items()
            if not _only_defines(documents[path])
        },
    )
    return Survey(contract, list(dict.fromkeys(notes)))


def _only_defines(document: Document) -> bool:
    """Whether a document only holds definitions for other schemas, and describes no answer itself."""
    describing = {"type", "properties", "$ref", "allOf", "anyOf", "oneOf"}
    return bool(document.keys() & {"$defs", "definitions"}) and not document.keys() & describing


def _answer_shape(path: str, document: Document, reducer: Reducer) -> Shape:
    shape = reducer.shape(document, document)
    # Without this check, an error that is sent as JSON with status 200 would look like a schema that allows anything.
    if "object" not in shape.get("type", ()):
        raise SiteError(f"{path} is not the schema of a JSON object")
    return shape


def _linked(site: Site, text: str, notes: list[str]) -> dict[str, list[str]]:
    """Find the links to schemas in a text of any format, and return the possible paths of each schema."""
    paths: dict[str, list[str]] = {}
    words = re.findall(r"[\w:/.%@~+-]+", text.replace("\\/", "/"))
    links = sorted({word.rstrip(".:") for word in words if word.rstrip(".:").endswith(_SUFFIX)} - {_SUFFIX})
    if len(links) > 10 * MAX_SCHEMAS:
        raise SiteError(f"the site names more than {MAX_SCHEMAS} schemas")
    for link in links:
        # A relative link has one meaning on the page /schemas/, and another on /schemas or in llms.txt. We try both.
        readings = [_LINK_PATH.fullmatch(site.path_of(link, directory) or "") for directory in ("schemas/", "./")]
        if not any(readings):
            notes.append(f"did not follow {quoted(link)}, which is not a plain path on this site")
        for found in filter(None, readings):
            paths.setdefault(found[1], []).append(found[0])
    return paths


def _named_types(text: str) -> set[str]:
    """The schema names that appear, in quotes or brackets, where a document explains `schemaType`."""
    passages = re.findall(r"schemaType\"?: ?(\{[^{}]{0,400}\}|[^{}]{0,300}?(?:\n\n|\n- ))", text)
    name = r"[a-z0-9][a-z0-9-]{0,63}"
    pattern = rf'\(({name})\)|(?:"const": ?|e\.g\.\s+|or\s+|,\s+)"({name})"(?!\s*:)'
    return {bracketed or in_quotes for passage in passages for bracketed, in_quotes in re.findall(pattern, passage)}
