"""Telling callbacks and webhooks of results, until they have taken them."""

import base64
import hashlib
import hmac
import json
import threading

import pytest
from desk import desk
from serving import SECRET, TOKENS, Receiver, echo, served, until

from retinue.server import outbox
from retinue.testing import ask_user


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "LONGEST_BACKOFF_SECONDS", 0)
    return desk({"tech": echo, "billing": [ask_user("?"), "Ok"]}, store=tmp_path / "runs.sqlite")[0]


def test_a_webhook_is_signed_and_sent_until_it_is_accepted(team, caplog):
    with Receiver(500, 307, 204) as hook:
        settings = {"webhooks": [f"{hook.url}?key=hunter2"], "webhook_secret": SECRET}
        with served(team, tokens=TOKENS, **settings) as server:
            run = server.acting_as("ada").client.run("crash é")
            until(lambda: len(hook.posts) == 3)
        with served(team, **settings):
            pass
    assert [(path, status) for path, *_, status in hook.posts] == [
        ("/hook?key=hunter2", status) for status in (500, 307, 204)
    ]
    assert len({headers["webhook-id"] for _, headers, *_ in hook.posts}) == 1
    _, headers, body, _ = hook.posts[-1]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{body.decode()}".encode()
    digest = hmac.new(base64.b64decode(SECRET[6:]), signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"
    message = json.loads(body)
    assert (message["type"], message["owner"]) == ("run.done", "ada")
    assert message["data"] == run.model_dump(mode="json")
    assert "it answered 500" in caplog.text and "hunter2" not in caplog.text


def test_callbacks_hear_each_rest_and_one_that_fails_or_hangs_delays_no_other(team):
    heard, tried, stuck = [], [], threading.Event()

    async def listen(run):
        heard.append(run.status)

    def fail_once(run):
        tried.append(run.status)
        if len(tried) == 1:
            raise RuntimeError("not now")

    with served(team, consumers=[lambda _: stuck.wait(), fail_once, listen]) as server:
        run = server.client.run("invoice")
        until(lambda: heard and len(tried) == 2)
        server.client.resume(run.id, "So")
        until(lambda: len(heard) == 2 and len(tried) == 3)
        stuck.set()
    assert heard == ["needs_input", "done"]
    assert tried == ["needs_input", "needs_input", "done"]


def test_the_pause_between_tries_grows_to_five_minutes():
    for failures, longest in ((0, 1), (3, 8), (10_000, 300)):
        assert longest / 2 < outbox.backoff(failures) <= longest
