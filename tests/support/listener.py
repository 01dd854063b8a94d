"""A webhook on loopback, for Apprise's `json://`."""

from tests.support.stage import Loopback, Raw

SECRET = "hookSecret123"


class Listener(Loopback):
    """`address` is its Apprise URL. `taken` lists the alerts that it has answered with a 200."""

    def __init__(self):
        super().__init__(self._respond)
        self.address = f"{self.url.replace('http', 'json')}/{SECRET}"
        self.status, self.before_reply = 200, lambda: None
        self.taken, self.replies = [], 0

    def _respond(self, seen):
        self.before_reply()
        if (status := self.status) == 200:
            self.taken.append(seen.json)
        self.replies += 1
        return Raw(status)

    @property
    def titles(self):
        return [alert["title"].removeprefix("x402-trust: ") for alert in self.taken]

    @property
    def text(self):
        return "\n".join(f"{alert['title']}\n{alert['message']}" for alert in self.taken)
