"""The embedded models that have a name. Each is pinned by commit, so that its name always means the same weights."""

from dataclasses import dataclass

from holdgate.models.embedded.tools import smollm_template


@dataclass(frozen=True)
class Known:
    name: str
    revision: str
    shards: tuple[str, ...] = ("model.safetensors",)
    architecture: str = "llama"
    pre_tokenizer: str = "smollm"
    quantization: str = "Q8_0"
    template: str = smollm_template()


_ALL = (
    Known("SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
    Known("SmolLM2-360M-Instruct", "a10cc1512eabd3dde888204e902eca88bddb4951"),
    Known("SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674"),
    Known(
        "SmolLM3-3B",
        "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
        shards=("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
        architecture="smollm3",
        pre_tokenizer="smaug-bpe",
        quantization="Q4_0",
        # Its own template holds today's date, and lets `/think` in a prompt switch thinking on.
        template=smollm_template(reply_opening=r"<think>\n\n</think>\n"),
    ),
)
KNOWN = {f"local/{each.name}": each for each in _ALL}
