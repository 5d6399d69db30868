"""Notices a server that cuts a long prompt to fit its context and says nothing, as Ollama does.

The only trace is the count of tokens that it reports: far too few for the text, or stuck at a round number.
"""

import re
from typing import Any

from holdgate.artifact.body import strings_in
from holdgate.models.reply import ProviderError, Reply

_SMALLEST_CONTEXT = 500  # a count under this is a server's guess, or leaves out what it had cached
# Tokenizers split text at least into words and runs of marks, but for a few, such as the two in `.com`.
_PIECE, _TOKENS_A_PIECE = re.compile(r"\w+|[^\w\s]+"), 0.7
_SAID = ("content", "text", "output")
_STUCK, _APART = 3, 100  # so many requests with one count, whose lengths are so many characters apart
_KEPT_FREE = 8  # tokens of the context, at most


class Cuts:
    """For one endpoint."""

    def __init__(self) -> None:
        self._highest, self._lengths = 0, set[int]()

    def check(self, request: dict[str, Any], reply: Reply) -> None:
        read = reply.input_tokens
        if read < _SMALLEST_CONTEXT:
            return
        said = strings_in(request.get("messages"))
        text = " ".join(words for path, words in said if path[-1] in _SAID and "summary" not in path)
        if _is_too_few(read + reply.cache_read_tokens, text) or self._is_stuck(read, len(text)):
            raise ProviderError(
                f"read only {read:,} tokens of a longer prompt, so its server has cut the rest. "
                "Give it a longer context; Ollama takes that from OLLAMA_CONTEXT_LENGTH",
                status=200,
            )

    def _is_stuck(self, read: int, length: int) -> bool:
        if read > self._highest:
            self._highest, self._lengths = read, set()
        is_round = -read % 1024 <= _KEPT_FREE
        if read == self._highest and is_round and length > read and not self._is_near_another(length):
            self._lengths.add(length)
        return read == self._highest and len(self._lengths) >= _STUCK

    def _is_near_another(self, length: int) -> bool:
        return any(abs(length - other) < _APART for other in self._lengths)


def _is_too_few(tokens: int, text: str) -> bool:
    may_be = tokens < len(text) / 4.5  # most text has more tokens than that, and need not be counted
    return may_be and tokens < _TOKENS_A_PIECE * len(_PIECE.findall(text))
