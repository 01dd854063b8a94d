"""Holds an answer against its model, and against what the overlay assumes of it."""

from contextlib import suppress

from codegen.checkout import ROOT
from codegen.contracts import Contract
from codegen.generate.answers import answer_name
from codegen.overlays import Overlay
from tests.live.fields import departures, never_sent, objects_in, shape_of
from tests.live.questions import handles
from x402_trust import VerificationError
from x402_trust.http.status import error_body, remark
from x402_trust.verification.envelope import key_id
from x402_trust.verification.subject import check_subject, endpoint_of
from x402_trust_api.operations import OPERATIONS


class Answers:
    def __init__(self, findings):
        self._findings = findings
        self._overlay, self._contract = Overlay.read(ROOT), Contract.read(ROOT)
        self.schema_types = set()

    def check(self, place, request, document):
        operation = request.operation
        name = answer_name(operation.name, self._overlay.tools.service[operation.name])
        stand_in = None if name in self._contract.schemas else self._overlay.stand_ins.get(name)
        shape = shape_of(operation.model)
        self._findings.differs(place, *departures(document, shape))
        self._check_type(place, operation, document, name, guessed=not stand_in or stand_in.name_is_guessed)
        self._check_version(place, document, name)
        # The client has raised the same error already, unless the signature failed first.
        with suppress(VerificationError):
            self._findings.differs(place, *check_subject(operation, request.question, document))
        signer = key_id(document)
        self._findings.seen(place, f"The answer names the key {signer}." if signer else "The answer names no key.")
        if stand_in and stand_in.provenance == "documented":
            envelope = self._overlay.corrections.envelope.keys()
            if absent := [at for at in never_sent([document], shape) if envelope.isdisjoint(at.split("/"))]:
                self._findings.seen(place, f"The stand-in {name} has fields that did not come: {', '.join(absent)}")

    def _check_type(self, place, operation, document, name, *, guessed):
        found = document.get("schemaType")
        if isinstance(found, str):
            self.schema_types.add(found)
        if found is None and guessed and not operation.signed:
            self._findings.seen(place, "The answer has no schemaType.")
        elif found != name:
            self._findings.differs(place, f"/schemaType: we expect {name!r}, and it is {found!r}")
        elif operation.schema_type is None:
            self._findings.seen(place, f"The schemaType is {name}, as we supposed.")

    def _check_version(self, place, document, name):
        """A version that was seen counts before a published one, as a published schema can be the older."""
        stand_in = self._overlay.stand_ins.get(name)
        published = self._contract.schemas.get(name, {}).get("properties", {}).get("schemaVersion", {}).get("const")
        expected, found = (stand_in and stand_in.version) or published, document.get("schemaVersion")
        if expected and found != expected:
            self._findings.differs(place, f"/schemaVersion: we expect {expected!r}, and it is {found!r}")
        elif found and not expected:
            self._findings.seen(place, f"The schemaVersion is {found}.")

    def check_error(self, place, reply):
        """An error may say anything more, but our messages need its reason and the ledger its `Refusal` fields."""
        shape = shape_of("Refusal")
        known = {name: value for name, value in error_body(reply).items() if name in shape["properties"]}
        self._findings.differs(place, *departures(known, shape))
        if not remark(reply, ()):
            self._findings.differs(place, f"The body of its HTTP {reply.status} has no reason that we can read.")

    def check_handles(self, place, operation, document):
        """The model lets a new watch lack its id or secret, but the other tools cannot do without them."""
        needed = {name for other in OPERATIONS.values() for name in handles(other)}
        for name in sorted(needed & shape_of(operation.model)["properties"].keys()):
            if document.get(name) is None:
                self._findings.differs(place, f"/{name}: missing field, which other tools need")

    def check_batch(self, place, questions, document):
        """How the service spells, merges and maps the URLs of a list, and that it does not know an unknown one."""
        rows = [row for row in objects_in(document) if isinstance(row.get("resource"), str)]
        for url, what in questions.batch.items():
            exact = [row for row in rows if row["resource"] == url]
            alike = [row for row in rows if endpoint_of(row["resource"]) == endpoint_of(url)]
            row = next(iter(exact + alike), None)
            echo = "as it was sent" if exact else row and f"as {row['resource']}"
            self._findings.seen(
                place,
                f"For {what}, " + (f"a row came {echo}, with found: {row.get('found')}." if row else "no row came."),
            )
            if row and url == questions.unknown_url and row.get("found") is not False:
                self._findings.differs(place, "The row of an unknown URL does not say found: false.")

    def check_second_poll(self, place, first, second):
        for name, rows in second.items():
            earlier = first.get(name)
            if isinstance(rows, list) and isinstance(earlier, list) and any(row in earlier for row in rows):
                self._findings.differs(place, f"/{name}: a poll from the cursors repeats what the first poll gave")
