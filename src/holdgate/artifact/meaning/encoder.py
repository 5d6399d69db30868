"""Runs a BERT sentence encoder so that every machine gets the very same vector.

A runtime such as ONNX adds floats in an order that depends on the processor, and two near ties could then be picked
differently. Here every operand of a sum is first rounded to a grid on which 64-bit sums are exact, in any order. All
else is one addition, product, quotient or root at a time, which IEEE 754 rounds alike everywhere.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from holdgate.artifact.meaning import pins
from holdgate.errors import InputError

Array = NDArray[np.float64]

ONE = 2**12  # the length of a vector
_TOKENS, _TOKENS_AT_ONCE = 128, 256
_WORDS = "embeddings.word_embeddings.weight"


class Encoder:
    def __init__(self, folder: Path) -> None:
        config, weights = json.loads((folder / pins.CONFIG).read_bytes()), load_file(folder / pins.WEIGHTS)
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu") or _WORDS not in weights:
            raise InputError(
                f"Expected a BERT sentence encoder, such as sentence-transformers/all-MiniLM-L6-v2, and found a "
                f"{config.get('model_type')} model of another form in {folder}. Change `compile.embedding_model`."
            )
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon, self._words = config["layer_norm_eps"], weights.pop(_WORDS)
        self._weights = {name: _on_grid(each.astype(np.float64), 14) for name, each in weights.items()}
        self._tokenizer = Tokenizer.from_file(str(folder / pins.TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(min(_TOKENS, config["max_position_embeddings"]))

    def vectors(self, texts: Sequence[str]) -> NDArray[np.int16]:
        tokens = [self._tokenizer.encode(text.encode(errors="replace").decode()).ids for text in texts]
        vectors, by_length = np.zeros((len(texts), self._words.shape[1]), np.int16), defaultdict(list)
        for position, ids in enumerate(tokens):
            if ids:
                by_length[len(ids)].append(position)
        for length, positions in by_length.items():
            for start in range(0, len(positions), step := _TOKENS_AT_ONCE // length):
                batch = positions[start : start + step]
                summed = _on_grid(self._states(np.array([tokens[each] for each in batch])).sum(1) / length)
                vectors[batch] = np.rint(summed * ONE / np.sqrt((summed * summed).sum(1, keepdims=True)))
        return vectors

    def _states(self, ids: NDArray[np.int64]) -> Array:
        places = self._weights["embeddings.position_embeddings.weight"][: ids.shape[1]]
        first_segment = self._weights["embeddings.token_type_embeddings.weight"][0]
        states = self._normed(self._words[ids] + places + first_segment, "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            attended = self._linear(self._attention(states, layer), f"{layer}.attention.output.dense")
            states = self._normed(states + attended, f"{layer}.attention.output")
            inner = _gelu(self._linear(states, f"{layer}.intermediate.dense"))
            states = self._normed(states + self._linear(inner, f"{layer}.output.dense"), f"{layer}.output")
        return states

    def _attention(self, states: Array, layer: str) -> Array:
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{part}")
            .reshape(*states.shape[:2], self._heads, -1)
            .swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        logits = query @ key.swapaxes(2, 3) / np.sqrt(query.shape[-1])
        shares = _on_grid(_exp(logits - logits.max(-1, keepdims=True)), 16)
        attended: Array = shares @ value / shares.sum(-1, keepdims=True)
        return attended.swapaxes(1, 2).reshape(states.shape)

    def _linear(self, states: Array, name: str) -> Array:
        flat = _on_grid(states).reshape(-1, states.shape[-1]) @ self._weights[f"{name}.weight"].T
        return _on_grid(flat + self._weights[f"{name}.bias"]).reshape(*states.shape[:2], -1)

    def _normed(self, states: Array, name: str) -> Array:
        states, width = _on_grid(states), states.shape[-1]
        centred = _on_grid(states - states.sum(-1, keepdims=True) / width)
        spread = np.sqrt((centred * centred).sum(-1, keepdims=True) / width + self._epsilon)
        scale, shift = self._weights[f"{name}.LayerNorm.weight"], self._weights[f"{name}.LayerNorm.bias"]
        return _on_grid(centred / spread * scale + shift)


@lru_cache(maxsize=2)
def encoder_of(pinned: str) -> Encoder:
    return Encoder(pins.fetch(pinned))


def _on_grid(values: Array, bits: int = 12) -> Array:
    rounded: Array = np.rint(values * 2**bits) / 2**bits
    return rounded


def _exp(values: Array) -> Array:
    """As (1 + x/n) to the n, since libraries differ in the last digit of their own."""
    power: Array = 1 + np.clip(values, -30, 30) / 2**14
    for _ in range(14):
        power *= power
    return power


def _gelu(values: Array) -> Array:
    """In its usual form with tanh."""
    return values / (1 + _exp(-1.5957691216 * (values + 0.044715 * values * values * values)))
