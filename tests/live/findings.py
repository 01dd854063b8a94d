"""What a run has found, as plain text and as an exit code."""

from contextlib import contextmanager

from codegen.drift.report import Status
from x402_trust import X402TrustError
from x402_trust.base.text import plain
from x402_trust.version import __version__

DIFFERENCES, FAILURES, UNTRIED, NOTES = HEADINGS = ("Differences", "Could not be checked", "Not tried", "Seen")
_MAX_LINE = 1000


class Findings:
    def __init__(self):
        # For each heading, the places at which each thing was found. Five bulk tiers would repeat one another.
        self._found = {heading: {} for heading in HEADINGS}

    def differs(self, place, *texts):
        self._add(DIFFERENCES, place, texts)

    def failed(self, place, *texts):
        self._add(FAILURES, place, texts)

    def untried(self, place, *texts):
        self._add(UNTRIED, place, texts)

    def seen(self, place, *texts):
        self._add(NOTES, place, texts)

    def _add(self, heading, place, texts):
        for text in texts:
            self._found[heading].setdefault(text, {})[place] = None

    @contextmanager
    def step(self, place):
        """Whatever goes wrong in one step, the run goes on, and what it has paid for is still saved."""
        try:
            yield
        except X402TrustError as error:
            self.failed(place, f"{error.reason}: {error}")
        except Exception as error:
            self.failed(place, f"The check itself failed: {error!r}")

    @property
    def exit_code(self):
        if self._found[DIFFERENCES]:
            return Status.DRIFT.exit_code
        return (Status.UNREADABLE if self._found[FAILURES] else Status.CLEAN).exit_code

    def report(self, api_base, redactor):
        def shown(text):
            # Secrets go before the line is cut, which could leave half of one.
            return plain(redactor.text(text), _MAX_LINE)

        lines = [f"x402-trust {__version__} against {shown(api_base)}"]
        for heading in reversed(HEADINGS):
            by_places = {}
            for text, places in self._found[heading].items():
                by_places.setdefault(", ".join(places), []).append(text)
            lines += ["", f"{heading}:"] if by_places else []
            for places, texts in by_places.items():
                lines += [f"  {shown(places)}", *(f"    {shown(text)}" for text in texts)]
        counts = (f"{heading}: {len(self._found[heading])}." for heading in (DIFFERENCES, FAILURES))
        return "\n".join([*lines, "", " ".join(counts), ""])
