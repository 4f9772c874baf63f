"""A BERT encoder that is published as safetensors, run on NumPy so that it needs no PyTorch."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from scipy.special import erf, softmax

from retinue.core.errors import ConfigError

Floats = NDArray[np.float32]

_WORDS = "embeddings.word_embeddings.weight"


class Bert:
    def __init__(self, weights: str, config: Mapping[str, Any]) -> None:
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ConfigError(
                f"From safetensors only a BERT can be run, and this is {config.get('model_type')}. "
                "Export it to ONNX, or give LangChain Embeddings."
            )
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]
        self._file = cast(Any, safe_open(weights, framework="numpy"))
        names = {name.removeprefix("bert."): name for name in self._file.keys()}  # noqa: SIM118
        # The words' vectors are most of the file, so only those that a text uses are read.
        self._words = self._file.get_slice(names.pop(_WORDS))
        self._weights = {
            name: self._file.get_tensor(stored).astype(np.float32) for name, stored in names.items()
        }

    def __call__(self, rows: Sequence[Sequence[int]]) -> Floats:
        """Return the sum of the tokens' vectors for each row of token ids."""
        ends = np.cumsum([len(row) for row in rows])[:-1]
        places = np.concatenate([np.arange(len(row)) for row in rows])
        state = np.concatenate([self._words[id : id + 1] for row in rows for id in row])
        state = state + self._weights["embeddings.position_embeddings.weight"][places]
        state += self._weights["embeddings.token_type_embeddings.weight"][0]
        state = self._normed("embeddings", state)
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            parts = [
                np.split(self._dense(f"{layer}.attention.self.{part}", state), ends)
                for part in ("query", "key", "value")
            ]
            attended = np.concatenate([*map(self._attend, *parts)])
            state = self._added(f"{layer}.attention.output", attended, state)
            wide = self._dense(f"{layer}.intermediate.dense", state)
            state = self._added(f"{layer}.output", wide * (1 + erf(wide * 0.5**0.5)) / 2, state)
        return np.array([tokens.sum(axis=0) for tokens in np.split(state, ends)])

    def _attend(self, *query_key_value: Floats) -> Any:
        length = len(query_key_value[0])
        query, key, value = (
            part.reshape(length, self._heads, -1).swapaxes(0, 1) for part in query_key_value
        )
        attention = softmax(query @ key.swapaxes(1, 2) / query.shape[2] ** 0.5, axis=2)
        return (attention @ value).swapaxes(0, 1).reshape(length, -1)

    def _dense(self, name: str, given: Floats) -> Any:
        return given @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _added(self, name: str, given: Floats, state: Floats) -> Any:
        return self._normed(name, state + self._dense(f"{name}.dense", given))

    def _normed(self, name: str, state: Floats) -> Any:
        spread = np.sqrt(state.var(axis=1, keepdims=True) + self._epsilon)
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return (state - state.mean(axis=1, keepdims=True)) / spread * scale + shift
