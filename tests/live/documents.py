"""The service's manual, openapi.json, keys and schemas: what `make drift` finds, with a capture of each document."""

import re

import httpx

from codegen.checkout import ROOT
from codegen.commands import drift, known_types
from codegen.contracts import Contract
from codegen.drift.report import Report
from codegen.errors import SiteError
from codegen.fetch.site import DEADLINE_SECONDS, Site, json_object
from codegen.fetch.survey import SCHEMA_NAME, read_site
from codegen.overlays import Overlay

PLACE = "the published documents"


class _CapturedSite(Site):
    def __init__(self, base, client, findings, captures):
        super().__init__(base, client, DEADLINE_SECONDS)
        self._findings, self._captures = findings, captures

    async def text(self, path):
        """One schema that cannot be had does not hide the others."""
        is_schema = path.endswith(".schema.json")
        try:
            if (text := await super().text(path)) is not None:
                self._captures.documents[path] = text
                if is_schema:
                    json_object(path, text)
            return text
        except SiteError as error:
            if not is_schema:
                raise
            self._findings.failed(PLACE, str(error))
            return None


async def check_documents(base, schema_types, findings, captures):
    """`schema_types` are the names that answers gave themselves. Their schemas are looked for too."""
    committed, overlay, report = Contract.read(ROOT), Overlay.read(ROOT), Report()
    names = known_types(committed, overlay) | {name for name in schema_types if re.fullmatch(SCHEMA_NAME, name)}
    try:
        async with httpx.AsyncClient(timeout=None) as client:
            found = await read_site(_CapturedSite(base, client, findings, captures), names)
    except SiteError as error:
        findings.failed(PLACE, str(error))
        return
    drift(ROOT, committed, overlay, found, report)
    for change in report.changes:
        findings.differs(PLACE, f"{change.pointer}: {change.summary} ({change.impact})", *change.details)
    findings.differs(PLACE, *report.errors)
    findings.seen(PLACE, *report.notes)
