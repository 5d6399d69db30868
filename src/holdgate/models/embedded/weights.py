"""Finds the GGUF file for a `local/` model name, downloading and converting it the first time."""

import json
import os
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.errors import InputError, UnavailableError

# Pinned by commit, so that a version's model name always means the same weights.
REVISIONS = {
    "SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
}


def is_smollm(model: str) -> bool:
    return model.removeprefix("local/") in REVISIONS


def locate(model: str, root: Path) -> Path:
    """Where the model's file is or will be. A relative `.gguf` path starts at `root`."""
    name = model.removeprefix("local/")
    if name in REVISIONS:
        return files.cache_folder() / "models" / f"{name}-{REVISIONS[name][:8]}-q8_0.gguf"
    if not name.endswith(".gguf"):
        known = ", ".join(f"local/{each}" for each in REVISIONS)
        raise InputError(f"Unknown embedded model {model!r}. Use {known}, or local/PATH.gguf.")
    path = root / Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"The model {model!r} names the file {path}, which does not exist.")
    return path


def fetch(model: str, root: Path) -> Path:
    path = locate(model, root)
    if not path.exists():
        source = _download(model.removeprefix("local/"))
        with files.staged(path) as draft:
            _convert(source, draft)
            draft.replace(path)
    return path


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    from huggingface_hub import hf_hub_download

    try:
        for file in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            path = hf_hub_download(f"HuggingFaceTB/{name}", file, revision=REVISIONS[name], token=False)
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        raise UnavailableError(f"Could not download {name} from Hugging Face: {error}") from None
    return Path(path).parent


def _convert(source: Path, target: Path) -> None:
    import gguf
    import numpy as np
    import safetensors

    config = json.loads((source / "config.json").read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, config)
    _describe_tokenizer(writer, source, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in sorted(safetensors.deserialize((source / "model.safetensors").read_bytes())):
        # A bfloat16 is the upper half of a float32.
        upper_halves = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32)
        weights = (upper_halves << 16).view(np.float32).reshape(tensor["shape"])
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring pairs, where the checkpoint rotates each head's halves.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        gguf_name = str(names.get_name(name, try_suffixes=(".weight",)))
        if weights.ndim == 1:
            writer.add_tensor(gguf_name, weights)
        else:
            writer.add_tensor(gguf_name, gguf.quantize(weights, q8), raw_dtype=q8)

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


def _describe_tokenizer(writer: Any, source: Path, config: dict[str, Any]) -> None:
    from gguf import TokenType

    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([TokenType.CONTROL if token in special else TokenType.NORMAL for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads((source / "tokenizer_config.json").read_bytes())["chat_template"])
