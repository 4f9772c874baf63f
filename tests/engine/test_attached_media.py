"""Images and PDFs reach a model as content blocks, or it is told why not."""

import base64
import io
import json
import re
import sys

import pytest
from desk import desk, seen_by, wired
from documents import PICTURE, pdf_of
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from PIL import Image
from provider import Refusal
from vendors import VENDORS
from ways import in_every_way, nested

from retinue import InputError
from retinue.core.media import MAX_ATTACHED, MAX_IMAGE_BYTES
from retinue.testing import ScriptedModel, call, delegate, handoff

ENCODED = base64.b64encode(PICTURE).decode()
TERMS = pdf_of("Returns take thirty days.")
THREAD = {"configurable": {"thread_id": "t"}}


def blocks(seen, kind="image"):
    return [block for m in seen.messages for block in m.content_blocks if block["type"] == kind]


@pytest.fixture
def saved(tmp_path):
    def save(name, content=PICTURE):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@in_every_way(but="checkpointer")
def test_an_attachment_follows_a_handoff_and_a_subtask(way, saved):
    script = {"billing": [handoff("tech")], "tech": [delegate(("a", "billing", "Look")), "Ok."]}
    team, model = desk(script | {"a": ["Seen."]}, tech={"delegates_to": "billing"})
    run = way(team).run("invoice", files=[saved("shot.jpg"), saved("terms.pdf", TERMS)])
    assert run.answer == "Ok." and len(model.seen) == 4
    for seen in model.seen:
        assert [(b["mime_type"], b["base64"]) for b in blocks(seen)] == [("image/png", ENCODED)]
        assert [base64.b64decode(b["base64"]) for b in blocks(seen, "file")] == [TERMS]


def test_it_is_stored_once_stays_on_its_thread_and_is_within_the_grants(saved, tmp_path):
    script = {"billing": ["Ok.", "Ok.", handoff("tech")], "tech": ["Ok."]}
    team, model = desk(script, tech={"reads": "logs", "writes": "logs"}, store=tmp_path / "store")
    run = team.run("invoice", files=saved("shot.png"), thread="t")
    team.run("invoice again", thread="t")
    team.run("crash", thread="t")
    assert [len(blocks(seen)) for seen in model.seen] == [1, 1, 1, 0] and team.replay(
        run.id
    ) is None
    stored = b"".join(p.read_bytes() for p in (tmp_path / "store").rglob("*") if p.is_file())
    assert (stored.count(PICTURE), stored.count(ENCODED.encode())) == (1, 0)


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": ENCODED, "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": ENCODED, "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}},
    ],
)
def test_a_block_in_a_message_or_a_result_is_seen(block, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    team, model = desk({"supervisor": [handoff("tech")], "tech": ["Ok.", "Ok."]})
    graph = team.compile(checkpointer=InMemorySaver())
    graph.invoke({"messages": [("user", [block])]}, THREAD)
    graph.invoke({"messages": "invoice"}, THREAD)
    assert [[b["base64"] for b in blocks(seen)] for seen in model.seen] == [[ENCODED]] * 3

    @tool
    def capture():
        """Capture the screen."""
        return [{"type": "text", "text": "The screen:"}, block]

    script = {"billing": [call("capture"), handoff("tech")], "tech": ["Ok."]}
    team, model = desk(script, billing={"tools": [capture]})
    assert ENCODED not in str(team.events(team.run("invoice").id))
    assert [len(blocks(seen)) for seen in model.seen] == [0, 1, 1]


def test_a_link_in_a_message_is_left_to_the_provider_and_damaged_content_is_refused():
    team, model = desk({"billing": ["Ok."]})
    text = {"type": "text", "text": "invoice"}
    team.graph.invoke(
        {"messages": [("user", [text, {"type": "image", "url": "https://a.test/b"}])]}
    )
    assert [block["url"] for block in blocks(model.seen[0])] == ["https://a.test/b"]
    damaged = {"type": "image", "base64": "not base 64!", "mime_type": "image/png"}
    with pytest.raises(InputError, match="damaged"):
        team.graph.invoke({"messages": [("user", [text, damaged])]})


def test_a_graph_sees_it_and_its_checkpoints_hold_no_copy(saved):
    model = ScriptedModel(["Ok."])
    team = nested(create_agent(model))
    events = team.events(team.run("invoice", files=saved("shot.png")).id)
    held = [
        base64.b64decode(e.snapshot.partition(":")[2]) for e in events if e.type == "graph_saved"
    ]
    assert len(blocks(model.seen[0])) == 1 and held and ENCODED.encode() not in b"".join(held)


def test_what_is_too_large_too_many_or_of_another_kind_is_named_and_read_file_shows_more(saved):
    files = [saved("huge.png", PICTURE[:8] + bytes(MAX_IMAGE_BYTES)), saved("photo.tiff", b"II*\0")]
    files += [saved(f"{n}.png", PICTURE + bytes(n)) for n in range(MAX_ATTACHED + 1)]
    last = f"{MAX_ATTACHED}.png"
    script = {"billing": [call("read_file", path=last), "Ok."]}
    team, model = desk(script, billing={"tools": "read_file"})
    team.run("invoice", files=files)
    assert f"You are not shown huge.png, photo.tiff, {last}." in model.seen[0].text
    assert [len(blocks(seen)) for seen in seen_by(model, "billing")] == [
        MAX_ATTACHED,
        MAX_ATTACHED + 1,
    ]


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_provider_gets_the_files_or_else_the_text_and_a_notice(
    provider, endpoint, saved, vendor
):
    provider.script = {"billing": ["Ok."]}
    files = [saved("shot.png"), saved("my terms (2).pdf", TERMS)]
    run = wired(model=endpoint(vendor)).run("invoice", files=files)
    assert run.answer == "Ok.", run.reason
    sent = json.dumps(provider.requests[-1].body).replace("-", "+").replace("_", "/")
    sees, reads = vendor not in ("groq", "deepseek"), vendor not in ("groq", "deepseek", "ollama")
    assert (ENCODED in sent, "cannot see images" in sent) == (sees, not sees)
    assert (base64.b64encode(TERMS).decode() in sent, "thirty days" in sent) == (reads, not reads)


def test_a_server_that_refuses_a_pdf_gets_its_text_and_a_way_to_read_on(provider, saved):
    def read_on(request):
        id, offset = re.search(r'id="(.+?)", offset=(\d+)', request.last).groups()
        return call("read_result", id=id, offset=int(offset))

    long = pdf_of(*[f"Clause {n} " + "words " * 500 for n in range(20)])
    refusal = Refusal(400, "unsupported content type: file")
    provider.script = {"billing": [refusal, read_on, refusal, lambda request: request.last]}
    assert "Clause 10" in wired().run("invoice", files=saved("terms.pdf", long)).answer


@pytest.mark.parametrize(
    ("content", "told"),
    [(pdf_of(""), "may be a scan"), (b"%PDF-1.7", "cannot be read")],
    ids=["scan", "damaged"],
)
def test_a_pdf_with_no_text_is_not_passed_over_in_silence(provider, saved, content, told):
    provider.script = {"billing": [Refusal(400, "file parts are unsupported"), lambda r: r.last]}
    assert told in wired().run("invoice", files=saved("scan.pdf", content)).answer


def test_a_messages_images_keep_their_order_and_no_block_is_passed_over():
    pictures = [base64.b64encode(PICTURE + mark).decode() for mark in (b"before", b"after")]
    images = [{"type": "image", "base64": each, "mime_type": "image/png"} for each in pictures]
    sound = {"type": "audio", "base64": "AAAA", "mime_type": "audio/mpeg"}
    team, model = desk({"billing": ["Ok."]})
    team.graph.invoke({"messages": [("user", ["invoice", *images, "Compare", sound])]})
    assert [block["base64"] for block in blocks(model.seen[0])] == pictures
    assert "invoice\nCompare\n(A block of the type audio is attached" in model.seen[0].text


def test_a_large_photo_is_shown_upright_and_scaled_down_also_by_read_file(saved):
    on_its_side = Image.Exif()
    on_its_side[0x0112] = 6
    Image.new("RGB", (4_000, 3_000)).save(photo := io.BytesIO(), "JPEG", exif=on_its_side)
    script = {"billing": [call("read_file", path="photo.jpg"), "Ok."]}
    team, model = desk(script, billing={"tools": "read_file"})
    run = team.run("invoice", files=saved("photo.jpg", photo.getvalue() + bytes(MAX_IMAGE_BYTES)))
    shown = [io.BytesIO(base64.b64decode(block["base64"])) for block in blocks(model.seen[1])]
    assert [Image.open(each).size for each in shown] == [(1_536, 2_048)] * 2
    assert run.unread == {} and team.replay(run.id) is None


@pytest.mark.parametrize(
    ("pillow", "why"), [(True, "cannot be scaled down"), (None, '"documents" extra')]
)
def test_the_model_and_the_user_hear_of_a_photo_that_is_not_scaled(saved, monkeypatch, pillow, why):
    monkeypatch.setattr("retinue.toolkit.photos.find_spec", lambda _: pillow)
    team, model = desk({"billing": ["Ok."]})
    run = team.run("invoice", files=saved("photo.jpg", b"\xff\xd8\xff" + bytes(MAX_IMAGE_BYTES)))
    assert "You are not shown photo.jpg." in model.seen[0].text
    assert "over 3.75 MB" in run.unread["photo.jpg"] and why in run.unread["photo.jpg"]
    assert sys.executable not in run.unread["photo.jpg"]
