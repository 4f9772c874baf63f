"""Telling callbacks and webhooks of results, until they have taken them."""

import base64
import threading

import pytest
from desk import desk
from serving import SECRET, TOKENS, Receiver, echo, measured, served, until
from standardwebhooks import Webhook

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
    message = Webhook(SECRET).verify(body, dict(headers))
    assert (message["type"], message["owner"]) == ("run.done", "ada")
    assert message["data"] == run.model_dump(mode="json")
    assert "it answered 500" in caplog.text and "hunter2" not in caplog.text


PLAIN = "0123456789abcdef0123456789abcdef"
UNPADDED = "whsec_" + base64.b64encode(b"x" * 32).decode().rstrip("=")


@pytest.mark.parametrize(
    ("setting", "receivers_keys"),
    [(PLAIN, [PLAIN, PLAIN.encode()]), (f"{UNPADDED} {SECRET}", [UNPADDED, SECRET])],
)
def test_the_official_library_verifies_a_plain_secret_and_both_of_a_pair(
    team, setting, receivers_keys
):
    with Receiver() as hook, served(team, webhooks=hook.url, webhook_secret=setting) as server:
        server.client.run("crash")
        ((_, headers, body, _),) = until(lambda: hook.posts)
    for key in receivers_keys:
        assert Webhook(key).verify(body, dict(headers))["type"] == "run.done"


def test_a_webhook_that_is_gone_is_sent_nothing_more(team, caplog):
    with Receiver(410) as gone, Receiver() as other:
        hooks = [gone.url, other.url]
        with served(team, webhooks=hooks, webhook_secret=SECRET) as server:
            server.client.run("crash")
            until(lambda: "410 Gone" in caplog.text)
            server.client.run("crash")
            until(lambda: len(other.posts) == 2)
            until(lambda: measured(server)["retinue_deliveries_pending",] == 0)
    assert len(gone.posts) == 1


def test_a_webhook_that_asks_for_a_pause_gets_no_result_during_it(team, caplog):
    with Receiver(429) as busy, Receiver() as other:
        busy.headers["retry-after"] = "3600"
        with served(team, webhooks=[busy.url, other.url], webhook_secret=SECRET) as server:
            server.client.run("crash")
            until(lambda: "The next try is in 3600 s" in caplog.text)
            server.client.run("crash")
            until(lambda: len(other.posts) == 2)
            until(lambda: measured(server)["retinue_deliveries_pending",] == 2)
    assert len(busy.posts) == 1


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
