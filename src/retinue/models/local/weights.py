"""Find a model's GGUF file: on disk, on the Hugging Face hub, or by converting a checkpoint."""

import logging
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from retinue.core.cache import cache_folder
from retinue.core.errors import ConfigError
from retinue.core.hub import cached_file, download_file

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
_CONVERTIBLE = {
    DEFAULT: ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"],
    "HuggingFaceTB/SmolLM2-135M-Instruct": ["model.safetensors"],  # for tests
}
"""The files that hold each checkpoint's weights."""

_log = logging.getLogger("retinue")


def check(source: str) -> None:
    """Refuse a source that can never load, without touching the network."""
    path = Path(source).expanduser()
    if path.is_file():
        _require_gguf(path)
    elif source not in _CONVERTIBLE and not _on_hub(source):
        raise ConfigError(
            f"There is no model file at {source}. Give local:PATH to a GGUF file, "
            "or local:OWNER/REPO/FILE.gguf for one on the Hugging Face hub."
        )


def fetch(source: str) -> Path:
    """Return the GGUF file, downloading and converting it the first time. Blocks."""
    if source in _CONVERTIBLE:
        return _converted(source)
    path = Path(source).expanduser()
    if not path.is_file() and _on_hub(source):
        owner, repo, name = source.split("/", 2)
        path = _download(f"{owner}/{repo}", name)
    _require_gguf(path)
    return path.resolve()


def is_fetched(source: str) -> bool:
    """Whether `fetch` would find the GGUF file on this machine."""
    if source in _CONVERTIBLE:
        return _converted_path(source).exists()
    if Path(source).expanduser().is_file():
        return True
    owner, repo, name = source.split("/", 2)
    return cached_file(f"{owner}/{repo}", name) is not None


@cache
def template_of(source: str) -> str | None:
    """The chat template of a model that Retinue converts. Any other file has its own."""
    if source not in _CONVERTIBLE:
        return None
    return Path(__file__).with_name("smollm.jinja").read_text(encoding="utf-8")


def _on_hub(source: str) -> bool:
    parts = source.split("/")
    return (
        len(parts) >= 3
        and parts[0][:1].isalnum()
        and source.lower().endswith(".gguf")
        and not Path(parts[0], parts[1]).exists()
    )


def _require_gguf(path: Path) -> None:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise ConfigError(f"Cannot read the model file {path}: {error.strerror}.") from error
    if magic != b"GGUF":
        raise ConfigError(f"{path} is not a GGUF file, the only kind that a local model loads.")


def _converted_path(repo: str) -> Path:
    return cache_folder() / "models" / f"{repo.split('/')[1]}-Q8_0.gguf"


def _converted(repo: str) -> Path:
    target = _converted_path(repo)
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(target.with_suffix(".lock"))
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            _log.warning("Waiting for another process to finish preparing %s.", repo)
            held = lock.acquire()
        with held:
            if not target.exists():
                _build(repo, target)
    except OSError as error:
        raise ConfigError(
            f"Cannot write the model to {target.parent}: {error}. "
            "Set RETINUE_CACHE to a folder with 4 GB free."
        ) from error
    return target


def _build(repo: str, target: Path) -> None:
    from retinue.models.local.convert import convert

    files = [
        _download(repo, name) for name in ("config.json", "tokenizer.json", *_CONVERTIBLE[repo])
    ]
    # One fixed name, under the lock: the next attempt overwrites what a killed one left.
    partial = target.with_suffix(".partial")
    try:
        convert(files[0].parent, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _download(repo: str, name: str) -> Path:
    try:
        return Path(cached_file(repo, name) or download_file(repo, name))
    except Exception as error:  # the hub's client raises from several unrelated families
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ConfigError(
            f"Could not download {name} from {repo}: {cause} "
            "Check the name and the connection, or give a GGUF file with --model local:PATH."
        ) from error
