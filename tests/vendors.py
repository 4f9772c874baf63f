"""Each provider's real LangChain package, pointed at the strict server."""

import os
import socket
import ssl
from dataclasses import dataclass, replace

import pytest
from desk import wired

from retinue import Endpoint

VENDORS = {
    "chat": Endpoint("openai:test-model", base_url="/v1"),
    "responses": Endpoint("openai:gpt-6.1-terra", base_url="/v1"),
    "anthropic": Endpoint("anthropic:claude-sonnet-5-5"),
    "gemini": Endpoint("google_genai:gemini-3.5-flash"),
    "ollama": Endpoint("ollama:qwen3"),
    "bedrock": Endpoint("bedrock:us.anthropic.claude-sonnet-5-5"),
    "groq": Endpoint("groq:openai/gpt-oss-120b"),
    "deepseek": Endpoint("deepseek:deepseek-v4-pro", base_url="/v1"),
}
OPENAI = ["chat", "responses"]
_THEIR_VARIABLES = ("ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_", "AWS_", "GROQ_", "DEEPSEEK_")

whole_and_streamed = pytest.mark.parametrize("tokens", [False, True], ids=["whole", "streamed"])


def pytest_addoption(parser):
    parser.addoption("--model", help="run test_model_suite.py on this provider:NAME, for real")
    parser.addoption("--api", choices=["responses", "chat"], help="the API of that model")


@pytest.fixture
def endpoint(provider, monkeypatch, tmp_path):
    """Gives a function from a vendor's name to its endpoint on the strict server."""
    for name in [name for name in os.environ if name.startswith(_THEIR_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    (tmp_path / "aws").write_text(
        f"[default]\naws_access_key_id = {provider.key}\naws_secret_access_key = not-a-secret"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws"))
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", provider.url.removesuffix("/v1"))
    monkeypatch.setenv("TEST_KEY", provider.key)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("retinue.models.failures._FIRST_WAIT_SECONDS", 0.001)
    # Nothing here uses TLS, and each client would spend most of its test reading certificates.
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda _: None)
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"a client ignored its base_url for {host}"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)

    def endpoint(vendor, **changes):
        if vendor == "bedrock":  # botocore sends an API key only over HTTPS, so it signs instead
            return replace(VENDORS[vendor], **changes)
        url = provider.url.removesuffix("/v1") + (VENDORS[vendor].base_url or "")
        return replace(VENDORS[vendor], base_url=url, api_key_env="TEST_KEY", **changes)

    return endpoint


@dataclass
class Heard:
    """A run, and the events that it streamed."""

    run: object
    events: list

    def all(self, type):
        return [event for event in self.events if event.type == type]

    @property
    def tokens(self):
        return "".join(event.text for event in self.all("token"))

    @property
    def results(self):
        return [event.result for event in self.all("tool_finished")]


def heard(team, request="invoice", **options):
    events = []
    return Heard(team.run(request, on_event=events.append, **options), events)


@pytest.fixture
def ask(provider, endpoint):
    """Gives a function that runs the help desk on a vendor's model, which takes these turns."""

    def ask(vendor, *turns, tokens=False, **settings):
        provider.script = {"billing": list(turns)}
        model = endpoint(vendor) if isinstance(vendor, str) else vendor
        return heard(wired(model=model, **settings), tokens=tokens)

    return ask
