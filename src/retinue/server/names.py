"""Ids that cannot be guessed, and ids that come out the same when a request is repeated."""

import hashlib
import json
import secrets

_LENGTH = 24


def random_id() -> str:
    return secrets.token_hex(_LENGTH // 2)


def id_from(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[
        :_LENGTH
    ]
