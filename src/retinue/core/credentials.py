"""Telling which settings hold a secret. A count, a folder or an ordinary word is none."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import unquote

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD = r"(PASSWORD|PASSWD|PASSPHRASE|(^|_)(PASS|PW)|_PWD)S?"
_KEY = r"(APIKEY|TOKEN|SECRET|CREDENTIAL|AUTHORIZATION|COOKIE|(^|_)(KEY|PAT|AUTH|BEARER|SIG))S?"
_HARMLESS_NAME = re.compile(
    r"(PUBLIC|PUBLISHABLE|GPG|SORT|HASH|RANGE|PARTITION|FOREIGN|CACHE|OBJECT|PROJECT|ROUTING)_KEY"
    r"|_(FILE|PATH|DIR|FOLDER|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|TYPE|MODE|METHOD"
    r"|PROVIDER|HEADER|PREFIX|ENV|TTL|LIMIT|TIMEOUT|EXPIRY|LENGTH|ALGORITHM|SCOPES?)$"
)
# These are a key only if their value looks random. Azure has a primary key, and so has a table.
_DOUBTFUL_NAME = re.compile(r"(PRIMARY|ISSUE|TICKET|S3|BUCKET|IDEMPOTENCY|DEDUP|LOCK)_KEYS?$")
_ABOUT_A_SECRET = re.compile(
    r"_(EMAIL|SENDER|AUDIENCE|ISSUER|REGION|LOCATION|VAULT|ENCODING|MODEL|BUCKET|TABLE|COLUMN"
    r"|FIELD|VERSION|FORMAT|BACKEND|POLICY|REALM|TENANT|SUBJECT|TEMPLATE|SERVER|PROJECT)$"
)
_PATH = re.compile(r"(~|\.{1,2}|[A-Za-z]:)?[/\\]")
_BASE_64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/=]{32,}")
_RANDOM = re.compile(r"(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{20}")
_SCHEME = re.compile(r"^(Bearer|Basic|Token) +", re.IGNORECASE)
_LOGIN = re.compile(r"(?:://|^)([^/\s:@]*:(?!//|\d+/)(\S+?))@(?![^/\s,]*@)")
_TOKEN_AS_LOGIN = re.compile(r"://([^/\s:@]+)@")
_SETTING = re.compile(
    r"""(?<![\w-])([\w-]{1,64})(?:=|":\s*)"""
    r"""(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|\{([^}"]*)\}|((?:Bearer |Basic )?[^;&,\s{]+))"""
)


def looks_like_a_key(value: str) -> bool:
    """Return whether a value may be a key. Placeholders such as "not-needed" are ordinary words."""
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
    """Yield the secrets in a service's headers, variables and arguments, also behind ${NAME}."""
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
    value = value.strip()
    found = [*_named(name, value)]
    for inner, *spellings in _SETTING.findall(value):  # a connection string, a query or JSON
        given = "".join(spellings)
        found += [s for form in {given, unquote(given)} for s in _named(inner, form, inside=True)]
    for login, password in _LOGIN.findall(value):
        if "://" in value or re.search(r"@\w*\(|@[\w.:-]+/", value):  # a URL or a DSN
            found += [f"{login}@", *filter(_looks_like_a_password, {password, unquote(password)})]
    in_address = _TOKEN_AS_LOGIN.findall(value)
    if "HOOK" in name.upper() and "://" in value:  # whoever knows a webhook's path can post to it
        in_address += re.split("[/?&=]", value)[3:]
    return (*found, *(piece for piece in in_address if _is_random(piece)))


def _named(name: str, value: str, *, inside: bool = False) -> Iterator[str]:
    """The value if its name says that it is a secret, and the parts that are used on their own."""
    name = re.sub("(?<=[a-z])(?=[A-Z])|-", "_", name).upper()
    is_key, is_password = (re.search(rf"{word}(_|\d|$)", name) for word in (_KEY, _PASSWORD))
    if _HARMLESS_NAME.search(name) or not (is_key or is_password):
        return
    if (_DOUBTFUL_NAME.search(name) or _ABOUT_A_SECRET.search(name)) and not _is_random(value):
        return
    if not (_looks_like_a_password if is_password or inside else looks_like_a_key)(value):
        return
    yield value
    yield from filter(looks_like_a_key, [_SCHEME.sub("", value)] if _SCHEME.match(value) else ())
    if not value.startswith("{"):  # a list of keys, or the lines of a private key
        yield from filter(_is_random, re.split(r"[,;\s]+|\\n", value))


def _is_random(text: str) -> bool:
    return bool(_RANDOM.search(text) or _BASE_64.fullmatch(text)) and looks_like_a_key(text)


def _looks_like_a_password(value: str) -> bool:
    """Return whether a value may be a password, which people make shorter than a service's key."""
    if value.isdigit():
        return len(value) >= 8
    is_a_word = re.fullmatch(r"[a-z_-]+", value, re.IGNORECASE)
    return len(value) >= (11 if is_a_word else 6)
