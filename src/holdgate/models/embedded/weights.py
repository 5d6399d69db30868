"""Finds the GGUF file for a `local/` model name, downloading and converting it the first time."""

import json
import os
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.errors import InputError, UnavailableError
from holdgate.models.embedded.known import KNOWN, Known


def locate(model: str, root: Path) -> Path:
    """Where the model's file is or will be. A relative `.gguf` path starts at `root`."""
    if known := KNOWN.get(model):
        return files.cache_folder() / "models" / f"{known.name}-{known.revision[:8]}-{known.quantization.lower()}.gguf"
    if not model.endswith(".gguf"):
        raise InputError(f"Unknown embedded model {model!r}. Use {', '.join(KNOWN)}, or local/PATH.gguf.")
    path = root / Path(model.removeprefix("local/")).expanduser()
    if not path.is_file():
        raise InputError(f"The model {model!r} names the file {path}, which does not exist.")
    return path


def fetch(model: str, root: Path) -> Path:
    path = locate(model, root)
    if not path.exists():
        source = _download(KNOWN[model])
        with files.staged(path) as draft:
            _convert(KNOWN[model], source, draft)
            draft.replace(path)
    return path


def _download(known: Known) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    from huggingface_hub import hf_hub_download

    try:
        for file in ("config.json", "tokenizer.json", *known.shards):
            path = hf_hub_download(f"HuggingFaceTB/{known.name}", file, revision=known.revision, token=False)
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        raise UnavailableError(f"Could not download {known.name} from Hugging Face: {error}") from None
    return Path(path).parent


def _convert(known: Known, source: Path, target: Path) -> None:
    import gguf
    import numpy as np
    from gguf.utility import SafetensorsLocal

    config = json.loads((source / "config.json").read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, known.architecture)
    _describe_network(writer, config)
    _describe_tokenizer(writer, known, source, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = {name: each for shard in known.shards for name, each in SafetensorsLocal(source / shard).tensors.items()}
    for name, tensor in sorted(tensors.items()):
        # A bfloat16 is the upper half of a float32.
        upper_halves = np.asarray(tensor.mmap_bytes()).view(np.uint16).astype(np.uint32)
        weights = (upper_halves << 16).view(np.float32).reshape(tensor.shape)
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs, where the checkpoint rotates each head's halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        gguf_name = str(names.get_name(name, try_suffixes=(".weight",)))
        if weights.ndim == 1:
            writer.add_tensor(gguf_name, weights)
        else:
            # The embeddings also choose each token of the reply, so they keep more bits.
            kind = gguf.GGMLQuantizationType["Q8_0" if "embed_tokens" in name else known.quantization]
            writer.add_tensor(gguf_name, gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_network(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: Any, known: Known, source: Path, config: dict[str, Any]) -> None:
    from gguf import TokenType

    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    types = {token["content"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(known.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(known.template)
