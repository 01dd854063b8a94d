"""What users have stored opens whole in every later release."""

import json
import sqlite3
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

from tests.support.stage import Raw, url

WALLET = SimpleNamespace(address="0x523c055a3beb0918A91C1BAb3202592FfB85550e", sign_typed_data=None)
KEYS = {"keys": [{"keyId": "sandbox-throwaway", "publicKey": "Py785mNA1nk1RuGCs2zgbyHrcbdY6K2qrLq3hwjzwK0"}]}
WATCH_ID = "w_622bfc893310"


def test_format_1(stage, clock):
    stage.state_dir.mkdir()
    with closing(sqlite3.connect(stage.state_file)) as db:
        db.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
    for table in ("payments", "answers", "scored_urls", "watches"):
        stage.alter(f"UPDATE {table} SET api_base = ?", stage.url)
    clock.jump(stage.rows()[-1]["created_at"] / 1000 - time.time())
    stage.keys_file.write_text(json.dumps(KEYS))
    stage.on_rpc = lambda *_: Raw(503)
    client = stage.client(WALLET)

    spend = client.spend()
    client.watch_events(watch_id=WATCH_ID, new_only=True)

    assert (spend.spent_24h_usd, [payment.subject for payment in spend.unknown]) == (Decimal("0.21"), [url(2)])
    assert [client.saved(id=line.id).raw["schemaType"] for line in client.saved()] == ["watch", "x402-trust"]
    assert client.score_many(resources=[url(1)]).rows[0].cached
    assert [(watch.watch_id, watch.endpoint) for watch in client.watch_list()] == [(WATCH_ID, url(1))]
    assert [seen.target for seen in stage.requests] == [f"/v1/watch/{WATCH_ID}/events?since=2&watch_since=1"]
