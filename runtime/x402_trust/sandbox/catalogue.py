"""The invented endpoints, and an invented report and history for any URL. A URL always gets the same score."""

import hashlib
import random
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from x402_trust.base import solana, urls
from x402_trust.base.chains import BASE

SITE = "https://sandbox.example.com"
DAY_MS = 86_400_000
_THRESHOLDS = {"A": 80, "B": 65, "C": 50, "D": 35, "F": 0}
_VERDICTS = {65: ("proceed", None), 35: ("caution", "slow-responses"), 0: ("avoid", "last-probe-failed")}
_FLAGS = {
    "slow-responses": ("warn", "Recent probes took over two seconds."),
    "payto-changed-recently": ("error", "The payee changed two days ago."),
    "last-probe-failed": ("error", "The latest probe got no answer."),
    "unresolved-url-template": ("warn", "The URL has a placeholder that needs a value."),
    "provider-verified": ("info", "The operator has proved its domain."),
}

Json = dict[str, Any]


@dataclass(frozen=True)
class Endpoint:
    resource: str
    name: str | None
    description: str | None
    score: float
    verdict: str
    price: int = 5000
    flag: str | None = None
    scheme: str = "exact"
    on_solana: bool = False

    @property
    def host(self) -> str:
        return urlsplit(self.resource).hostname or ""

    @property
    def id(self) -> int:
        return int(_digest(urls.endpoint(self.resource))[:6], 16)

    @property
    def pay_to(self) -> str:
        return solana.base58(bytes.fromhex(_digest(self.host))) if self.on_solana else f"0x{_digest(self.host)[:40]}"

    @property
    def grade(self) -> str:
        return grade(self.score)

    @property
    def provider(self) -> Json:
        verified = self.flag == "provider-verified"
        return {"providerVerified": verified, "providerName": f"{self.name} Ltd" if verified else None}

    @property
    def card(self) -> Json:
        """The fields that every list of endpoints shows."""
        page = f"{SITE}/endpoint/{self.id}"
        return {"resource": self.resource, "score": self.score, "grade": self.grade, "endpointPage": page}


CATALOGUE = (
    Endpoint("https://weather.example.com/v1/forecast", "Skyline", "Weather forecast for any city",
             93.5, "proceed", 5000, "provider-verified"),
    Endpoint("https://weather.example.com/v1/alerts", "Skyline", "Weather alerts by region",
             88.0, "proceed", 2000, "provider-verified"),
    Endpoint("https://rain.example.com/forecast", "Drizzle", "Hourly rain and weather forecast",
             58.2, "caution", 1000, "slow-responses"),
    Endpoint("https://storm.example.com/api/forecast", "Squall", "Cheap weather forecast",
             71.4, "avoid", 1000, "payto-changed-recently"),
    Endpoint("https://prices.example.com/v2/quote", "Ticker", "Token prices and market quotes",
             90.1, "proceed", 10000, "provider-verified"),
    Endpoint("https://oracle.example.com/price", "Delphi", "Token prices from one exchange",
             21.0, "avoid", 50000, "last-probe-failed"),
    Endpoint("https://translate.example.com/v1/text", "Babel", "Translate text between languages",
             84.7, "proceed", 3000),
    Endpoint("https://geo.example.com/v1/places/{id}", "Atlas", "Details of a place on the map",
             66.3, "parameterize", 4000, "unresolved-url-template"),
    Endpoint("https://time.example.com/now", "Tick", "The current time in any zone",
             75.0, "free", 0),
    Endpoint("https://news.example.com/v1/headlines", "Gazette", "Headlines. Its quote has a swapped payee",
             82.4, "proceed", 4000),
    Endpoint("https://digest.example.com/v1/summary", "Gist", "Summaries. It takes the money and fails",
             80.6, "proceed", 8000),
    Endpoint("https://stream.example.com/v1/story", "Fable", "A story that is streamed as it is written",
             86.3, "proceed", 3000),
    Endpoint("https://render.example.com/v1/video", "Reel", "Renders a video. It answers with a job to poll",
             81.8, "proceed", 20000),
    Endpoint("https://library.example.com/v1/book", "Folio", "A book. Pay once, then sign in to read it again",
             83.2, "proceed", 6000),
    Endpoint("https://writer.example.com/v1/haiku", "Quill", "Writes a haiku. It charges by usage, up to its price",
             82.9, "proceed", 10000, scheme="upto"),
    Endpoint("https://tides.example.com/v1/table", "Ebb", "Tide tables. It is paid on Solana",
             79.5, "proceed", 2000, on_solana=True),
)  # fmt: skip
_BY_URL = {urls.endpoint(endpoint.resource): endpoint for endpoint in CATALOGUE}


def find(resource: str) -> Endpoint:
    if known := _BY_URL.get(urls.endpoint(resource)):
        return known
    score = 20 + int(_digest(urls.endpoint(resource))[:8], 16) % 790 / 10
    verdict, flag = next(outcome for least, outcome in _VERDICTS.items() if score >= least)
    return Endpoint(resource, None, None, round(score, 1), verdict, flag=flag)


def grade(score: float) -> str:
    return next(letter for letter, least in _THRESHOLDS.items() if score >= least)


def similarity(query: str, endpoint: Endpoint) -> float:
    """Imitate semantic search by counting the words that the query and the endpoint share. 0 means no match."""
    wanted = {word[:5] for word in query.lower().split() if len(word) > 3}
    shared = wanted & {word[:5] for word in f"{endpoint.name} {endpoint.description}".lower().split()}
    return round(0.5 + 0.45 * len(shared) / len(wanted), 3) if shared else 0


def better_than(subject: Endpoint, lead: float = 0) -> list[Json]:
    rivals = [
        e for e in CATALOGUE if e.verdict == "proceed" and e.score > subject.score and e.score - subject.score >= lead
    ]
    ranked = sorted(((similarity(subject.description or "", e), e) for e in rivals), key=lambda pair: -pair[0])
    return [
        {**e.card, "similarity": alike or 0.5, "recommendation": e.verdict, "amountUsd": e.price / 1e6}
        for alike, e in ranked
        if alike or subject.description is None
    ]


def envelope(schema_type: str, version: str = "1.0.0") -> Json:
    schema = f"{SITE}/schemas/{schema_type}.schema.json"
    return {"$schema": schema, "schemaVersion": version, "schemaType": schema_type}


def report(resource: str, now: int, endpoint: Endpoint | None = None) -> Json:
    endpoint = endpoint or find(resource)
    score, share = endpoint.score, endpoint.score / 100
    chance = random.Random(endpoint.id)
    parts = ("uptime", "compliance", "latency", "age", "activity", "stability")
    flags = [
        {"code": code, "severity": _FLAGS[code][0], "message": _FLAGS[code][1]} for code in [endpoint.flag] if code
    ]
    network, asset = (solana.NETWORK, solana.USDC) if endpoint.on_solana else (BASE.network, BASE.usdc)
    terms = {"amount": str(endpoint.price), "amountUsd": endpoint.price / 1e6, "asset": asset, "decimals": 6}
    better = better_than(endpoint) if endpoint.verdict in ("avoid", "caution") else []
    kept = ("resource", "score", "grade", "endpointPage", "similarity")
    return {
        **envelope("x402-trust", "2.0.0"),
        "resource": resource,
        "serviceName": endpoint.name,
        "description": endpoint.description,
        "generatedAt": now,
        "freshness": {"live": True, "probedAtTs": now, "ageSeconds": 0},
        "score": score,
        "grade": endpoint.grade,
        "scoreRange": {"low": round(score - 1, 1), "point": score, "high": round(score + 1, 1)},
        "recommendation": endpoint.verdict,
        "templated": endpoint.verdict == "parameterize",
        "gradeThresholds": _THRESHOLDS,
        "confidence": 0.9,
        "confidenceDetail": {"overall": 0.9, "observation": 0.9, "economic": 0.9},
        "breakdown": {part: round(min(1, share + chance.uniform(-0.12, 0.12)), 3) for part in parts},
        "subscores": {
            **dict.fromkeys(("technicalReliabilityScore", "specComplianceScore", "economicReputationScore"), score),
            "economicConfidence": 0.9,
        },
        "explanations": ["This report is invented by the sandbox."],
        "flags": [flag["code"] for flag in flags],
        "flagsDetailed": flags,
        "advertised": {**terms, "network": network, "observedAtTs": now, "scheme": endpoint.scheme}
        if endpoint.price
        else None,
        "dataCompleteSince": now - 365 * DAY_MS,
        "stats": _stats(endpoint, now),
        **endpoint.provider,
        **({"betterAlternative": {name: better[0][name] for name in kept}} if better else {}),
    }


def history(resource: str, days: int, now: int) -> Json:
    endpoint = find(resource)
    chance = random.Random(endpoint.id)
    probes = []
    for step in range(days * 8, 0, -1):
        ok = chance.random() > (1 - endpoint.score / 100) ** 2
        latency = round(_latency(endpoint) * chance.uniform(0.6, 1.6)) if ok else None
        outcome = {"status": "ok", "httpStatus": 402} if ok else {"status": "down", "error": "timeout"}
        probes.append({"ts": now - step * DAY_MS // 8, "ok": ok, "latencyMs": latency, "excluded": False, **outcome})
    events = [{"ts": now - days * DAY_MS, "type": "listed"}]
    if endpoint.flag == "payto-changed-recently":
        events.append({"ts": now - min(2, days) * DAY_MS, "type": "payto_change"})
    up = sum(1 for probe in probes if probe["ok"])
    summary = {"total": len(probes), "byStatus": {"ok": up, "down": len(probes) - up}}
    return {"resource": resource, "days": days, "events": events, "probes": probes, "probeSummary": summary}


def _stats(endpoint: Endpoint, now: int) -> Json:
    good, sales = round(240 * endpoint.score / 100), round(endpoint.score**2 / 10) if endpoint.price else 0
    return {
        "firstSeenTs": now - 90 * DAY_MS,
        "observedDays": 90,
        "probes30d": 240,
        "probeOk30d": good,
        "excluded30d": 0,
        "scoredProbes30d": 240,
        "envelopeValid30d": good,
        "avgLatencyMs": _latency(endpoint),
        "latencyVantage": "the sandbox",
        "priceChanges30d": 0,
        "payTo": endpoint.pay_to if endpoint.price else None,
        "payToLastSeenTs": now,
        "payToStale": False,
        "payToSharedWith": 0,
        "settlements30d": sales,
        "distinctPayers30d": sales // 4,
        "settledVolumeUnits30d": str(sales * endpoint.price),
        "settledVolumeUsd30d": sales * endpoint.price / 1e6,
        "settlementAsset": "USDC",
        "settlementDecimals": 6,
        "delisted": False,
    }


def _latency(endpoint: Endpoint) -> int:
    return 2400 if endpoint.flag == "slow-responses" else round(1100 - 10 * endpoint.score)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
