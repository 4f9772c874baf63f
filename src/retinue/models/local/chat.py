"""The embedded model as a LangChain chat model."""

from importlib.util import find_spec
from typing import Any

import httpx2
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import Field

from retinue.core.errors import ConfigError, missing_extra
from retinue.models.local import weights
from retinue.models.local.transport import Transport

_PACKAGES = ("xllamacpp", "gguf", "huggingface_hub")


class LocalChat(BaseChatOpenAI):
    """A GGUF model on this machine. It is fetched and loaded at the first call, once a process.

    llama.cpp speaks Chat Completions, so this is LangChain's client for that protocol.
    """

    source: str | None = None
    """A GGUF file's path, or OWNER/REPO/FILE on the Hugging Face hub; None for the default."""
    context_tokens: int = Field(8192, ge=1024)
    """How many tokens a prompt and its reply may have together."""
    temperature: float | None = 0
    max_tokens: int | None = 1024

    def __init__(self, source: str | None = None, **fields: Any) -> None:
        if not all(map(find_spec, _PACKAGES)):
            missing = missing_extra("The embedded model", "local")
            raise ConfigError(f"{missing}\nOr use another: set OPENAI_API_KEY or RETINUE_MODEL.")
        name = source or weights.DEFAULT
        weights.check(name)
        tokens = fields.get("context_tokens", LocalChat.model_fields["context_tokens"].default)
        transport = Transport(name, int(tokens))
        own = {
            "source": source,
            "model": name,
            "profile": {"max_input_tokens": int(tokens), "image_inputs": False},
            "base_url": "http://localhost/v1",
            "api_key": "none",  # the transport knows the server's address and its key
            "http_client": httpx2.Client(transport=transport),
            "http_async_client": httpx2.AsyncClient(transport=transport),
            "http_socket_options": (),
            "openai_proxy": None,
            "use_responses_api": False,
            "stream_usage": True,
            "stream_chunk_timeout": None,  # a call may wait minutes for its turn
            "max_retries": 0,
        }
        super().__init__(**own | fields)

    @property
    def _llm_type(self) -> str:
        return "retinue-local"
