"""The generator's two errors. After either of them, nothing has been written."""


class SiteError(Exception):
    """The site could not be downloaded or understood."""


class BuildError(Exception):
    """No package can be generated from the contract and the overlay. This lists every problem that was found."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def quoted(text: object) -> str:
    """Shorten text from the site and make it printable ASCII, so that it is safe to put into a message."""
    shown = ascii(text)
    return shown if len(shown) <= 100 else f"{shown[:100]}..."
