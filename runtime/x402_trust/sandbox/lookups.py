"""The sandbox's answers to the look-ups, before they are signed. Each takes the request's arguments and the time."""

from collections.abc import Callable
from statistics import fmean

from x402_trust.base.chains import BASE
from x402_trust.sandbox import catalogue
from x402_trust.sandbox.catalogue import CATALOGUE, Endpoint, Json, envelope
from x402_trust_api.operations import OPERATIONS

_SCORE = OPERATIONS["x402_trust_score"].routes[0]


def stats(_: Json, now: int) -> Json:
    sales = [catalogue.report(endpoint.resource, now)["stats"] for endpoint in CATALOGUE]
    count, volume = (sum(row[name] for row in sales) for name in ("settlements30d", "settledVolumeUsd30d"))
    return {
        **envelope("stats"),
        "generatedAt": now,
        "network": BASE.network,
        "endpointsListed": len(CATALOGUE),
        "endpointsActive": len(CATALOGUE),
        "endpointsDelisted": 0,
        "reachablePct": round(100 * fmean(e.flag != "last-probe-failed" for e in CATALOGUE), 1),
        "envelopeCompliantPct": 100,
        "settlements30d": count,
        "settledVolumeUsd30d": round(volume, 2),
        "distinctReceivers30d": len({endpoint.pay_to for endpoint in CATALOGUE}),
        "distinctPayers30d": count // 4,
        "coverageSinceTs": now - 365 * catalogue.DAY_MS,
        "ecosystemAllTimeUsd": round(volume * 12, 2),
        "ecosystemAllTimeSettlements": count * 12,
        "ecosystemVolumeByChain": [{"chain": BASE.network, "usd": round(volume * 12, 2), "settlements": count * 12}],
    }


def leaderboard(query: Json, now: int) -> Json:
    rows = [{**host, **first.provider} for host, first in _hosts()]
    return {**envelope("leaderboard", "2.0.0"), **_page("top", rows, query, now)}


def verified(query: Json, now: int) -> Json:
    rows = [
        {**host, "orgName": name, "docsUrl": f"https://{first.host}/docs"}
        for host, first in _hosts()
        if (name := first.provider["providerName"])
    ]
    return {**envelope("verified"), **_page("providers", rows, query, now)}


def search(query: Json, now: int) -> Json:
    found = [e for e in CATALOGUE if query["q"].lower() in f"{e.resource} {e.name}".lower()]
    rows = [{**_listing(e), "host": e.host, "serviceName": e.name, "delisted": False} for e in found]
    return {**envelope("search"), "query": query["q"], **_page("results", rows, query, now)}


def semantic_search(body: Json, now: int) -> Json:
    rows = [
        {**_listing(e), "similarity": alike, "amountUsd": e.price / 1e6, "priceCeiling": False}
        for e in CATALOGUE
        if (alike := catalogue.similarity(body["query"], e))
    ]
    rows = sorted(rows, key=lambda row: (-row["similarity"], -row["score"]))[: body.get("limit", 25)]
    return {
        **envelope("semantic-search"),
        "generatedAt": now,
        "query": body["query"],
        "count": len(rows),
        "matches": rows,
    }


def preview(_: Json, now: int) -> Json:
    ranked = sorted(CATALOGUE, key=lambda endpoint: -endpoint.score)
    picks = {"best": ranked[0], "median": ranked[len(ranked) // 2], "worst": ranked[-1]}
    return {
        **envelope("x402-trust-preview"),
        "preview": True,
        "note": "Three invented reports.",
        "populationSize": len(CATALOGUE),
        "sampled": len(picks),
        "samples": [{"role": role, "report": catalogue.report(e.resource, now)} for role, e in picks.items()],
        "paidEndpoint": {"endpoint": f"{_SCORE.method} {_SCORE.path}", "priceUsd": _SCORE.price / 1e6},
        "mcp": "x402-trust-mcp --sandbox",
    }


def history(body: Json, now: int) -> Json:
    return {
        **envelope("x402-history"),
        "generatedAt": now,
        **catalogue.history(body["resource"], body.get("days", 30), now),
    }


def alternatives(body: Json, now: int) -> Json:
    subject = catalogue.find(body["resource"])
    rows = catalogue.better_than(subject, body.get("minScoreDelta", 0))[: body.get("limit", 5)]
    return {
        **envelope("similar"),
        "generatedAt": now,
        "resource": body["resource"],
        "subject": {"score": subject.score, "grade": subject.grade},
        "count": len(rows),
        "alternatives": rows,
    }


def bulk(body: Json, now: int) -> Json:
    rows = [{**catalogue.report(resource, now), "found": True} for resource in body["resources"]]
    return {
        **envelope("x402-trust-bulk"),
        "generated_at": now,
        "tier": body["tier"],
        "requested": len(rows),
        "results": rows,
    }


ANSWERS: dict[str, Callable[[Json, int], Json]] = {
    "x402_ecosystem_stats": stats,
    "x402_trust_leaderboard": leaderboard,
    "x402_verified_providers": verified,
    "x402_search": search,
    "x402_semantic_search": semantic_search,
    "x402_trust_preview": preview,
    "x402_endpoint_history": history,
    "x402_find_alternatives": alternatives,
    "x402_trust_bulk": bulk,
}


def _hosts() -> list[tuple[Json, Endpoint]]:
    rows = []
    for host in dict.fromkeys(endpoint.host for endpoint in CATALOGUE):
        own = [endpoint for endpoint in CATALOGUE if endpoint.host == host]
        score = round(fmean(endpoint.score for endpoint in own), 1)
        row = {"host": host, "score": score, "grade": catalogue.grade(score), "endpoints": len(own)}
        rows.append(({**row, "probes30d": 240 * len(own)}, own[0]))
    return sorted(rows, key=lambda pair: pair[0]["score"], reverse=True)


def _listing(endpoint: Endpoint) -> Json:
    return {"id": endpoint.id, **endpoint.card, "description": endpoint.description, **endpoint.provider}


def _page(name: str, rows: list[Json], query: Json, now: int) -> Json:
    limit, offset = int(query.get("limit", 25)), int(query.get("offset", 0))
    return {
        "generatedAt": now,
        "total": len(rows),
        "limit": limit,
        "offset": offset,
        name: rows[offset : offset + limit],
    }
