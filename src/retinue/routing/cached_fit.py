"""Fits kept on disk, so that a start embeds and solves only what has changed."""

import hashlib
import json
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retinue.routing import cache
from retinue.routing import fit as method
from retinue.routing.encoder import Encoder, Matrix
from retinue.routing.fit import Fit, TrainingSet

FORMAT = 1  # raise it when the file or the method changes
MAX_FILES = 32

# A name does not prove that an encoder is the same one. Its vector for this text does.
_PROBE = "I was charged twice for order 1047, and now I cannot log in. Können Sie helfen?"

log = logging.getLogger("retinue")


def cached_fit(training: TrainingSet, encoder: Encoder) -> Fit:
    """Fit the training set, with whatever still holds of this team's last fit."""
    path = cache.folder() / f"{_digest(FORMAT, encoder.name, training.agents)}.npz"
    settings = (
        method.SHARPNESS,
        training.spelling_share,
        method.RIDGE,
        method.TOO_CLOSE,
        method.MOST_WEIGHTED,
    )
    stamp = _digest(settings, training.texts, training.labels)
    saved = _read(path, encoder)
    if saved and saved["stamp"] == stamp:
        return Fit(training, saved["vectors"], saved["weights"])

    keys = [_digest(text) for text in training.texts]
    known = dict(zip(saved["keys"].tolist(), saved["vectors"], strict=True)) if saved else {}
    if new := {
        key: text for key, text in zip(keys, training.texts, strict=True) if key not in known
    }:
        known.update(zip(new, encoder.embed_examples(list(new.values())), strict=True))
    vectors: Matrix = np.array([known[key] for key in keys])
    fit = Fit(training, vectors)
    _write(
        path,
        stamp=stamp,
        keys=keys,
        vectors=vectors,
        weights=fit.weights,
        echo=encoder.embed([_PROBE]),
    )
    return fit


def _digest(*parts: object) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


def _read(path: Path, encoder: Encoder) -> dict[str, NDArray[Any]] | None:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            names = "stamp", "keys", "vectors", "weights", "echo"
            saved = {name: archive[name] for name in names}
    except Exception as error:  # damage shows as any of a dozen errors, and all mean "fit again"
        log.debug("No usable fit in %s: %r", path, error)
        return None
    echo = encoder.embed([_PROBE])
    same = echo.shape == saved["echo"].shape and np.linalg.norm(echo - saved["echo"]) < 0.03
    return saved if same else None


def _write(path: Path, **arrays: Any) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            np.savez(draft, allow_pickle=False, **arrays)
            draft.replace(path)
        by_age = sorted(path.parent.glob("*.npz"), key=lambda file: file.stat().st_mtime)
        for old in by_age[:-MAX_FILES]:
            old.unlink(missing_ok=True)
    except OSError as error:
        log.info("The fitted examples could not be cached in %s: %s", path.parent, error)
