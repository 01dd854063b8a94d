"""The sums and the look-ups behind trial purchases. `gate/trials.py` says what a trial is."""

from collections.abc import Collection

from x402_trust.base import urls
from x402_trust.payment.order import TrialLimits
from x402_trust.store.database import COUNTED, Transaction
from x402_trust.store.usage import DAY

# The first two conditions are those of both indexes. A dry run without a wallet counts the trials of every wallet.
_TRIALS = "trial = 1 AND state != 'void' AND (wallet = :wallet OR :wallet = '')"


def has_room(db: Transaction, wallet: str, host: str | None, amount: int, limits: TrialLimits) -> bool:
    """Whether a trial of this amount is within both limits.

    The gate asks this to decide. The reservation asks again in its own transaction, so no race can pass a limit.
    """
    total = f"SELECT coalesce(sum({COUNTED}), 0) FROM payments"
    at_host, in_a_day = db.execute(
        f"SELECT ({total} INDEXED BY payments_trials_by_host WHERE {_TRIALS} AND host = :host),"
        f" ({total} INDEXED BY payments_trials_by_time WHERE {_TRIALS} AND created_at >= :since)",
        {"wallet": wallet, "host": host, "since": db.now_ms - DAY},
    ).fetchone()
    return int(at_host) + amount <= limits.per_host and int(in_a_day) + amount <= limits.per_day


def is_reported_on(db: Transaction, api_base: str, endpoints: Collection[str]) -> bool:
    """Whether we keep a report, a bulk score or a denial of any age for one of these URLs.

    Another spelling of the URL counts too, and so does a template that it fits.
    """
    routes = set(map(urls.route, endpoints))
    for host in {urls.host(urls.parse(route)) for route in routes}:
        rows = db.execute(
            "SELECT url FROM scored_urls WHERE api_base = :base AND url LIKE :near"
            " UNION SELECT resource FROM denials WHERE resource LIKE :near",
            {"base": api_base, "near": f"%{host}%"},
        )
        known = {urls.route(row["url"]) for row in rows}
        if any(urls.fits(urls.with_braces(each), route) for each in known for route in routes):
            return True
    return False
