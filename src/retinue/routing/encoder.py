"""Text to vectors: a local model, or any LangChain `Embeddings`."""

import json
import os
from collections.abc import Callable, Container, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import regex
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from retinue.core.errors import ConfigError
from retinue.core.hub import cached_file, download_file
from retinue.core.routing import Routing
from retinue.routing.words import terms

Matrix = NDArray[np.float32]

MULTILINGUAL = "multilingual"
MAX_TOKENS = 256  # when the tokenizer states no limit
MAX_CHARACTERS = 1_000  # about as many tokens, for an encoder whose tokenizer is out of sight

_BERT = "model.safetensors"
# 8-bit weights come first: they route as well, in a third of the time.
_FILES = ["onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx", _BERT]
_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_COMMON_TOKENS = 5_000  # the vocabulary is in order of frequency
_ONLY_ENGLISH = {"the", "my", "you", "your", "what", "how", "and", "with", "this", "please"}
_LATIN, _NOT_LATIN = regex.compile(r"\p{Latin}"), regex.compile(r"[^\P{L}\p{Latin}]")


class Encoder(Protocol):
    name: str

    def embed(self, texts: Sequence[str]) -> Matrix:
        """A vector for each text, cut to the length that the encoder reads."""

    def embed_examples(self, texts: Sequence[str]) -> Matrix:
        """Embed examples so that no vector depends on the other texts, and each can be cached."""

    def cannot_read(self, text: str, familiar: Container[str] = ()) -> str | None:
        """Why a vector would not stand for the whole text. `familiar` are the examples' words."""


def load_encoder(embeddings: str | Path | Embeddings) -> Encoder:
    if isinstance(embeddings, Embeddings):
        return _LangChainEncoder(embeddings)
    return _local_encoder(embeddings)


def unit(vectors: Matrix) -> Matrix:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-6), dtype=np.float32)


class _LangChainEncoder:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        model = getattr(embeddings, "model", None) or getattr(embeddings, "model_name", None)
        self.name = type(embeddings).__name__ + (f"({model})" if isinstance(model, str) else "")

    def embed(self, texts: Sequence[str]) -> Matrix:
        # Requests are compared with examples of requests, so both are embedded the same way.
        found = self._embeddings.embed_documents([text[:MAX_CHARACTERS] for text in texts])
        vectors = np.asarray(found, dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise ConfigError(f"{self.name} did not return one vector of numbers for each text.")
        return unit(vectors)

    embed_examples = embed

    def cannot_read(self, text: str, familiar: Container[str] = ()) -> str | None:
        if len(text) > MAX_CHARACTERS:
            return f"It is longer than the {MAX_CHARACTERS:,} characters that the encoder is given."
        return None


class _Onnx:
    def __init__(self, file: str) -> None:
        # Left alone, ONNX Runtime reports its use to Microsoft.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # on one sentence, more threads mostly spin
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            file, options, providers=["CPUExecutionProvider"]
        )
        self._inputs = [given.name for given in self._session.get_inputs()]

    def __call__(self, rows: Sequence[Sequence[int]]) -> Matrix:
        ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for i, row in enumerate(rows):
            ids[i, : len(row)], mask[i, : len(row)] = row, 1
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        output: Matrix = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        return output if output.ndim == 2 else (output * mask[:, :, None]).sum(axis=1)


class _LocalEncoder:
    def __init__(self, source: str | Path) -> None:
        from tokenizers import Tokenizer, Truncation

        self.name = str(source)
        self._english_only = source == Routing().embeddings
        files = [_BERT] if source == MULTILINGUAL else _FILES
        source = _MULTILINGUAL_MODEL if source == MULTILINGUAL else source
        tokenizer = Tokenizer.from_file(_find(source, ["tokenizer.json"]))
        self._limit = tokenizer.truncation.max_length if tokenizer.truncation else MAX_TOKENS
        tokenizer.padding, tokenizer.truncation = None, Truncation(self._limit)
        self._tokenizer = tokenizer.compile()
        self._network: Callable[[Sequence[Sequence[int]]], Matrix]
        if (file := _find(source, files)).endswith(_BERT):
            from retinue.routing.bert import Bert

            config = json.loads(Path(_find(source, ["config.json"])).read_bytes())
            self._network, self._batch = Bert(file, config), 32
        else:  # an 8-bit model scales a whole batch together
            self._network, self._batch = _Onnx(file), 1

    def embed(self, texts: Sequence[str]) -> Matrix:
        return unit(self._network([self._tokenizer.encode(self._head(text)).ids for text in texts]))

    def embed_examples(self, texts: Sequence[str]) -> Matrix:
        starts = range(0, len(texts), self._batch)
        return np.concatenate([self.embed(texts[start : start + self._batch]) for start in starts])

    def cannot_read(self, text: str, familiar: Container[str] = ()) -> str | None:
        head = self._head(text)
        if head != text or len(self._tokenizer.encode(head, truncation=None)) > self._limit:
            return f"It is longer than the {self._limit} tokens that the encoder reads."
        if self._english_only and self._is_not_english(text, familiar):
            return (
                "The default encoder reads English. Set routing.embeddings to a multilingual one."
            )
        return None

    def _is_not_english(self, text: str, familiar: Container[str]) -> bool:
        """An English vocabulary breaks up most words of another language, or ranks them rare."""
        if len(_NOT_LATIN.findall(text)) > len(_LATIN.findall(text)):
            return True
        words = [word for word in terms(text) if word.isalpha()]
        if len(words) < 3 or not _ONLY_ENGLISH.isdisjoint(words):
            return False
        pieces = (self._tokenizer.encode(word).ids[1:-1] for word in words if word not in familiar)
        return 2 * sum(len(ids) > 1 or sum(ids) > _COMMON_TOKENS for ids in pieces) >= len(words)

    def _head(self, text: str) -> str:
        return text[: 20 * self._limit]  # spares tokenizing what would be cut anyway


_local_encoder = lru_cache(maxsize=4)(_LocalEncoder)


def _find(source: str | Path, names: Sequence[str]) -> str:
    """The path of the first of these files that a folder or a Hugging Face repository has."""
    folder = Path(source).expanduser()
    if isinstance(source, Path) or folder.is_dir():
        found = next((str(folder / name) for name in names if (folder / name).is_file()), None)
    else:
        found = _from_hub(source, names)
    if found is None:
        raise ConfigError(f"{source} is out of reach, or has no {' or '.join(names)}.")
    return found


def _from_hub(repository: str, names: Sequence[str]) -> str | None:
    from huggingface_hub.errors import EntryNotFoundError

    for name in names:
        if path := cached_file(repository, name):
            return path
    for name in names:
        try:
            return download_file(repository, name)
        except EntryNotFoundError:
            continue
    return None
