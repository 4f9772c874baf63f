"""The embedded model's machinery, on the smallest real model of its family."""

import asyncio
import os
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from pydantic import BaseModel

from retinue import Agent, Team
from retinue.core.errors import ConfigError, InputError
from retinue.models.local import LocalChat, convert, prefixes, runtime, weights
from retinue.models.local.prompt import Prompt, lesson

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITAL = "What is the capital of France?"


@pytest.fixture(scope="module")
def gguf(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RETINUE_CACHE", str(tmp_path_factory.mktemp("cache")))
        try:
            path = weights.fetch(TINY)
        except ConfigError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"the test model cannot be downloaded: {error}")
        yield path


@pytest.fixture
def model(gguf: Path) -> LocalChat:
    return LocalChat(str(gguf))


def test_a_converted_model_answers_and_reports_its_usage(model: LocalChat) -> None:
    reply = model.invoke(CAPITAL)
    assert "Paris" in reply.text
    assert reply.response_metadata["finish_reason"] == "stop"
    assert reply.usage_metadata
    assert reply.usage_metadata["input_tokens"] > reply.usage_metadata["output_tokens"] / 10 > 0


def test_conversion_happens_once(gguf: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delattr(convert, "convert")
    assert weights.fetch(TINY) == gguf


def test_an_interrupted_conversion_leaves_no_model(
    gguf: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def interrupted(checkpoint: Path, target: Path) -> None:
        target.write_bytes(b"GGUF, half of it")
        raise KeyboardInterrupt

    monkeypatch.setenv("RETINUE_CACHE", str(tmp_path))
    monkeypatch.setattr(convert, "convert", interrupted)
    with pytest.raises(KeyboardInterrupt):
        weights.fetch(TINY)
    assert {path.suffix for path in (tmp_path / "models").iterdir()} <= {".lock"}


async def test_text_streams_and_a_cut_off_reply_says_so(model: LocalChat) -> None:
    chunks = [chunk async for chunk in model.astream("Tell me a long story.", max_tokens=6)]
    assert len([chunk for chunk in chunks if chunk.text]) == 6
    assert chunks[-1].response_metadata["finish_reason"] == "length"


def test_output_can_be_held_to_a_schema(model: LocalChat) -> None:
    class Capital(BaseModel):
        city: Literal["Paris", "Rome"]
        coastal: bool

    assert isinstance(model.with_structured_output(Capital).invoke(CAPITAL), Capital)


async def test_parallel_calls_share_a_process_and_keep_their_own_answers(gguf: Path) -> None:
    server = runtime.load(str(gguf)).server
    paris, rome = await asyncio.gather(
        LocalChat(str(gguf)).ainvoke(CAPITAL, max_tokens=12),
        LocalChat(TINY).ainvoke("What is the capital of Italy?", max_tokens=12),
    )
    assert "Paris" in paris.text
    assert "Rome" in rome.text
    assert runtime.load(TINY).server is server


def test_an_abandoned_reply_stops_at_the_next_token(gguf: Path) -> None:
    heard: list[str] = []

    def hear(text: str) -> None:
        heard.append(text)
        session.abandoned.set()

    session = runtime.Session(str(gguf), hear)
    with pytest.raises(runtime.Abandoned):
        session.say(Prompt([("user", "Go on.")], grammar='root ::= "a " root', most_tokens=8000))
    assert len(heard) == 1
    assert "Paris" in LocalChat(str(gguf)).invoke(CAPITAL, max_tokens=12).text


def test_a_prompts_stable_start_is_kept_and_survives_a_crash(gguf: Path) -> None:
    examples = [("Spain", "Madrid"), ("Japan", "Tokyo")]
    prompt = Prompt(lesson("Name the capital.", examples, "France"), most_tokens=20)
    first = runtime.Session(str(gguf)).think(prompt)
    (state,) = (weights.cache_folder() / "prompts").iterdir()
    written = state.stat().st_ino

    process = runtime.load(str(gguf)).server.process
    process.kill()
    process.wait()
    assert runtime.Session(str(gguf)).think(prompt) == first == "Paris"
    assert state.stat().st_ino == written


def test_it_is_given_the_situation_and_callbacks_are_not(monkeypatch: pytest.MonkeyPatch) -> None:
    def echo(session: runtime.Session, messages: object, stop: object, options: dict) -> None:
        session.emit(options["situation"].request)

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized: object, messages: object, **about: Any) -> None:
            heard.append(str(about))

    heard: list[str] = []
    monkeypatch.setattr("retinue.models.local.chat.take_turn", echo)
    team = Team(
        [Agent("billing", "Money", keywords="bill")], model=LocalChat(callbacks=[Listener()])
    )
    assert team.run("A private bill").answer == "A private bill"
    assert heard and "private" not in str(heard)


def test_saved_prompts_can_be_cleared_while_the_model_runs(gguf: Path) -> None:
    for country, capital in [("Peru", "Lima"), ("Cuba", "Havana")]:
        prompt = Prompt(lesson("Name it.", [(country, capital)], "France"), most_tokens=2)
        runtime.Session(str(gguf)).think(prompt)
        assert any((weights.cache_folder() / "prompts").iterdir())
        prefixes.clear()
        assert not any((weights.cache_folder() / "prompts").iterdir())


def test_a_forked_child_and_its_parent_both_keep_a_model(gguf: Path) -> None:
    program = (
        "import os, sys; from retinue.models.local import LocalChat\n"
        "model = LocalChat(sys.argv[1]); model.invoke('Hello', max_tokens=2)\n"
        "if os.fork(): assert os.wait()[1] == 0\n"
        "model.invoke('Hello', max_tokens=2)"
    )
    subprocess.run([sys.executable, "-c", program, str(gguf)], check=True, timeout=120)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_it_listens_only_on_a_socket_in_a_private_folder(gguf: Path) -> None:
    process = Path("/proc", str(runtime.load(str(gguf)).server.process.pid))
    held = {os.path.realpath(fd).rpartition("/")[2] for fd in (process / "fd").iterdir()}

    def own(table: str, inode: int) -> list[list[str]]:
        path = process / "net" / table
        rows = [line.split() for line in path.read_text().splitlines()] if path.exists() else []
        return [row for row in rows if f"socket:[{row[inode]}]" in held]

    assert own("tcp", 9) + own("tcp6", 9) == []
    (socket,) = {row[-1] for row in own("unix", 6)}
    assert stat.S_IMODE(Path(socket).parent.stat().st_mode) == 0o700


def test_a_program_that_uses_it_prints_no_noise_and_exits(gguf: Path) -> None:
    program = (
        "import sys; from retinue.models.local import LocalChat\n"
        "LocalChat(sys.argv[1]).invoke('Hello', max_tokens=2)\n"
        "assert not {'xllamacpp', 'gguf', 'huggingface_hub'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program, str(gguf)], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_prompt_longer_than_the_context_is_explained(model: LocalChat) -> None:
    with pytest.raises(InputError, match="context holds 8192"):
        model.invoke("word " * 9000)


def test_a_source_that_cannot_load_is_explained(tmp_path: Path) -> None:
    file = tmp_path / "model.gguf"
    with pytest.raises(ConfigError, match="no model file at"):
        LocalChat(str(file))
    file.write_text("<html>")
    with pytest.raises(ConfigError, match="not a GGUF file"):
        LocalChat(str(file))
    file.write_bytes(b"GGUF and then nonsense")
    with pytest.raises(ConfigError, match="could not load"):
        LocalChat(str(file)).invoke("Hello")


def test_a_failed_download_is_explained(monkeypatch: pytest.MonkeyPatch) -> None:
    def offline(repo: str, name: str) -> str:
        raise OSError("No route to host.")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(ConfigError, match=r"download m\.gguf from owner/repo: No route to host"):
        LocalChat("owner/repo/m.gguf").invoke("Hello")


def test_a_missing_extra_names_the_command(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ConfigError, match=r"retinue\[local\]"):
        LocalChat()
