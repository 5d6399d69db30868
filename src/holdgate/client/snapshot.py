"""The few store files that prove which version is served, kept for when the store cannot."""

import json
from dataclasses import dataclass, field
from typing import Self

from holdgate.store.backends import Source

FORMAT = 1


@dataclass
class Snapshot:
    """A source that remembers what is read through it from `origin`, and can then stand alone."""

    origin: Source | None = None
    contents: dict[str, bytes] = field(default_factory=dict)

    def __str__(self) -> str:
        return str(self.origin or "the last good copy")

    def refresh(self) -> None:
        pass

    def names(self, folder: str) -> list[str] | None:
        if self.origin:
            return self.origin.names(folder)
        return [name.removeprefix(f"{folder}/") for name in self.contents if name.startswith(f"{folder}/")]

    def read(self, name: str) -> bytes | None:
        if self.origin and (data := self.origin.read(name)) is not None:
            self.contents[name] = data
        return self.contents.get(name)

    @property
    def data(self) -> bytes:
        texts = {name: data.decode() for name, data in self.contents.items()}
        return json.dumps({"format": FORMAT, "files": texts}).encode()

    @classmethod
    def load(cls, data: bytes) -> Self:
        return cls(contents={name: text.encode() for name, text in json.loads(data)["files"].items()})
