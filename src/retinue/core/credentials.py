"""Telling which settings hold a secret. A count, a folder or an ordinary word is none."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD_NAME = re.compile(r"(PASSWORD|PASSWD|PASSPHRASE|(^|_)PASS|_PWD)(_|\d|$)")
_KEY_NAME = re.compile(
    r"(APIKEY|TOKEN|SECRET|CREDENTIALS?|AUTHORIZATION|COOKIE|(^|_)(KEY|PAT|AUTH|BEARER))(_|\d|$)"
)
_HARMLESS_NAME = re.compile(
    r"(PUBLIC|PUBLISHABLE|GPG|SORT|HASH|RANGE|PARTITION|FOREIGN|CACHE|OBJECT|PROJECT|ROUTING)_KEY"
    r"|_(FILE|PATH|DIR|FOLDER|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|TYPE|MODE|METHOD"
    r"|PROVIDER|HEADER|PREFIX|ENV|TTL|LIMIT|TIMEOUT|EXPIRY|LENGTH|ALGORITHM|SCOPES?)$"
)
_PATH = re.compile(r"(~|\.{1,2}|[A-Za-z]:)?[/\\]")
_BASE_64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/=]{32,}")
_RANDOM = re.compile(r"(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{20}")
_IN_A_URL = re.compile(r"://([^/\s:@]*:([^/\s]+))@")
_IN_A_CONNECTION_STRING = re.compile(r"(?:password|pwd|key|token|secret|sig)=([^;&\s]+)", re.I)


def looks_like_a_key(value: str) -> bool:
    """Placeholders such as "none" or "not-needed" are words that a run may well use."""
    if _PATH.match(value) and not _BASE_64.fullmatch(value):
        return False
    if re.fullmatch(r"[\d.,_]+", value):
        return len(value) >= 16
    return len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))


def secrets_in_environment(environment: Mapping[str, str]) -> list[str]:
    tokens = [entry.partition(":")[2] for entry in environment.get("RETINUE_TOKENS", "").split(",")]
    found = [secret for name, value in environment.items() for secret in secrets_in(name, value)]
    return [*found, *filter(looks_like_a_key, map(str.strip, tokens))]


def secrets_in_settings(
    settings: Iterable[tuple[str, str]], environment: Mapping[str, str]
) -> Iterator[str]:
    """Those in a service's headers, variables and arguments, which may hold ${VARIABLE}."""
    for name, text in settings:
        if not (variables := _VARIABLE.findall(text)):
            yield from (secret for word in text.split() for secret in secrets_in(name, word))
        for value in (environment.get(variable, "").strip() for variable in variables):
            yield from secrets_in(name, value)
            if _RANDOM.search(value) and looks_like_a_key(value):
                yield value


@lru_cache(maxsize=1024)
def secrets_in(name: str, value: str) -> tuple[str, ...]:
    """The value, if its name says that it is a secret, and the credentials written inside it."""
    name, value, found = name.upper().replace("-", "_"), value.strip(), []
    if not _HARMLESS_NAME.search(name) and (
        _looks_like_a_password(value)
        if _PASSWORD_NAME.search(name)
        else _KEY_NAME.search(name) and looks_like_a_key(value)
    ):
        found.append(value)
    for login, password in _IN_A_URL.findall(value):
        found += [f"{login}@", *filter(_looks_like_a_password, {password, unquote(password)})]
    return (*found, *filter(_looks_like_a_password, _IN_A_CONNECTION_STRING.findall(value)))


def _looks_like_a_password(value: str) -> bool:
    """People choose shorter passwords than services choose keys."""
    if value.isdigit():
        return len(value) >= 8
    is_a_word = re.fullmatch(r"[a-z_-]+", value, re.IGNORECASE)
    return len(value) >= (11 if is_a_word else 6)
