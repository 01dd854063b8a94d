"""The two ways in which the build step fails. Neither leaves anything written."""


class SiteError(Exception):
    """The site could not be downloaded or understood."""


class BuildError(Exception):
    """The contract and the overlay do not make a package. Carries every problem found, so one run shows them all."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def quoted(text: object) -> str:
    """Someone else's text, short and in printable ASCII, for use in a message."""
    shown = ascii(text)
    return shown if len(shown) <= 100 else f"{shown[:100]}..."
