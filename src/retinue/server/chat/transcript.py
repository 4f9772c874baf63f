"""The messages that a chat client sends: the whole conversation, on every turn."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

from retinue.core.errors import InputError
from retinue.engine.host.attachments import free_name, read_block
from retinue.engine.host.conversation import has_attachments, read_messages
from retinue.server.names import id_from

MAX_MESSAGES = 2_000
MAX_CHARACTERS = 4_000_000


def check_length(messages: Sequence[object]) -> None:
    if len(messages) > MAX_MESSAGES:
        raise InputError(f"A conversation can have {MAX_MESSAGES:,} messages. Start another.")


class ChatTranscript:
    """Its last message, other than a system message, is the user's request."""

    def __init__(self, messages: Sequence[AnyMessage]) -> None:
        self._spoken = _spoken(messages)
        if not self._spoken or self._spoken[-1].type != "human":
            raise InputError("The last message must be the user's. Say what the team should do.")
        if sum(len(each.text) for each in self._spoken) > MAX_CHARACTERS:
            raise InputError(
                f"A conversation can have {MAX_CHARACTERS:,} characters. Start another."
            )
        said = read_messages(messages)
        self.request, self.history, self._blocks = said.request, said.history, said.blocks
        self.instructions = said.instructions

    @property
    def before(self) -> str:
        """The digest of the conversation before the request."""
        return digest_of(self._spoken[:-1])

    def after(self, reply: str) -> str:
        """What `before` will be on the next turn."""
        return digest_of([*self._spoken, AIMessage(reply)])

    def files(self, *, only_new: bool) -> list[tuple[str, bytes]]:
        """The attachments, the latest first. Each has the same name on every turn."""
        names: dict[bytes, str] = {}
        latest: dict[str, bytes] = {}
        for blocks in self._blocks:
            own = {}
            for block in blocks:
                if not (content := read_block(block)):
                    raise InputError(f"A message has an empty {block['type']}. Send its bytes.")
                if content.data not in names:
                    names[content.data] = free_name(block["type"], content, {*names.values()})
                own[names[content.data]] = content.data
            latest = own if only_new else own | latest
        return [] if only_new and not has_attachments(self._spoken[-1]) else [*latest.items()]


def digest_of(messages: Sequence[AnyMessage]) -> str:
    """Front ends trim white space, and put the time into system messages, so neither counts."""
    return id_from(
        [(each.type, "".join(each.text.split()), _attached(each)) for each in _spoken(messages)]
    )


def _spoken(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    return [each for each in messages if each.type == "human" or (each.type == "ai" and each.text)]


def _attached(message: AnyMessage) -> list[Any]:
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if isinstance(block, dict) and block["type"] != "text"]
