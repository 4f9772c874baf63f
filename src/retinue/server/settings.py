"""What the operator sets: how much a server takes on, and who may call it."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Annotated

from pydantic import AfterValidator, Field

from retinue.core.errors import ConfigError
from retinue.core.limits import MAX_ATTACHMENT_BYTES, Positive
from retinue.core.units import parse_rate
from retinue.core.validation import settings
from retinue.storage.service.allowances import OwnerAllowance

_OWNER = re.compile(r"\w[\w.@-]{0,63}", re.ASCII)
_TOKEN = re.compile(r"[!-+\--~]{16,512}")
_ADVICE = 'Set RETINUE_TOKENS="NAME:$(openssl rand -hex 24)", with commas between several.'


def _checked_rate(rate: str) -> str:
    parse_rate(rate)
    return rate


@settings
class ServerSettings:
    _: KW_ONLY
    concurrency: Positive
    queue: Positive
    drain: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    upload_mb: Annotated[Positive, Field(le=MAX_ATTACHMENT_BYTES >> 20)]
    readers: Positive
    rate: Annotated[str, AfterValidator(_checked_rate)] | None
    daily_cost: Annotated[float, Field(gt=0)] | None
    daily_tokens: Annotated[float, Field(ge=1)] | None
    cors: tuple[str, ...] = ()

    @property
    def allowance(self) -> OwnerAllowance:
        rate = parse_rate(self.rate) if self.rate else None
        return OwnerAllowance(rate, self.daily_tokens or math.inf, self.daily_cost or math.inf)


class Tokens:
    """Whose each token is. No message here quotes what was given, since it may be a token."""

    def __init__(self, given: Mapping[str, str] | str) -> None:
        if isinstance(given, str):
            entries = [entry.strip().partition(":") for entry in given.split(",") if entry.strip()]
            pairs = [(name, token) for name, _, token in entries]
        elif isinstance(given, Mapping):
            pairs = list(given.items())
        else:
            raise ConfigError('tokens= maps names to tokens, as in {"ada": TOKEN}.')
        self._owners: dict[bytes, str] = {}
        for place, (name, token) in enumerate(pairs, 1):
            if not (isinstance(name, str) and _OWNER.fullmatch(name) and token):
                raise ConfigError(
                    f"Token {place} needs a name of up to 64 letters, digits and . _ - @ "
                    f"before a colon. {_ADVICE}"
                )
            if not (isinstance(token, str) and _TOKEN.fullmatch(token)):
                raise ConfigError(
                    f"Token {place} needs 16 to 512 ASCII characters, with no space or comma. "
                    f"{_ADVICE}"
                )
            if self._owners.setdefault(_digest(token), name) != name:
                raise ConfigError(f"Token {place} is another name's too. Give each its own.")
        self.secrets = [token for _, token in pairs]

    def __bool__(self) -> bool:
        return bool(self._owners)

    @property
    def owners(self) -> list[str | None]:
        return [*dict.fromkeys(self._owners.values())] or [None]

    def owner_of(self, token: str) -> str | None:
        """It looks up a digest, so the time that it takes says nothing of any token."""
        return self._owners.get(_digest(token))


def needs_tokens(host: str) -> ConfigError:
    return ConfigError(
        f"Anyone who reaches {host} could run the team, so it needs tokens. {_ADVICE}"
    )


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
