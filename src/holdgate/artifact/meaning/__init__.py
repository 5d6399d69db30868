"""Likeness by meaning, for a bank that names an embedding model. Only this needs the extra `embeddings`."""

from importlib.util import find_spec

from holdgate.errors import UnavailableError

if not all(map(find_spec, ("huggingface_hub", "numpy", "safetensors", "tokenizers"))):
    raise UnavailableError("Picking demos with an embedding model needs more packages. Install holdgate[embeddings].")
