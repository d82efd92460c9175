"""Small random Qwen3 and Qwen3-VL text encoders, and the installed tokenizers as transformers reads them."""

import functools

import pytest
import torch
import transformers
from safetensors.torch import save_file

from tests.support.programs import ROOT

QWEN_TOKENIZER, T5_TOKENIZER = (ROOT / ".deps" / "venv" / f"{name}-tokenizer" for name in ("qwen", "t5"))
THETA, VISION_THETA = 1_000_000, 5_000_000

CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{{ message.content if message.content is string else message.content | map(attribute='text') | join }}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)


def tiny_text_encoder(width, blocks, vision=False, seed=0):
    """A Qwen3ForCausalLM or a Qwen3VLForConditionalGeneration. Its `.model` is the one with no head."""
    sizes = {
        "vocab_size": 151936,
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": blocks,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "initializer_range": width**-0.5,
        "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "default", "rope_theta": VISION_THETA if vision else THETA},
    }
    torch.manual_seed(seed)
    if vision:
        sizes["rope_parameters"] |= {"mrope_section": [4, 2, 2], "mrope_interleaved": True}
        tower = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
        tower |= {"out_hidden_size": width, "num_position_embeddings": 16, "deepstack_visual_indexes": [0]}
        config = transformers.Qwen3VLConfig(text_config=sizes, vision_config=tower, tie_word_embeddings=True)
        model = transformers.Qwen3VLForConditionalGeneration(config)
    else:
        model = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**sizes))
    for name, parameter in model.named_parameters():
        if name.endswith("norm.weight"):
            parameter.data.uniform_(0.5, 1.5)
    return model.eval().requires_grad_(False)


def text_encoder_tensors(model):
    """Under the names of ComfyUI's single files, which have no tied head."""
    prefix = "" if hasattr(model, "lm_head") else "model."
    tensors = model.state_dict().items()
    return {prefix + name: tensor.contiguous() for name, tensor in tensors if name != "lm_head.weight"}


def save_text_encoder_file(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(text_encoder_tensors(model), path)
    return path


@functools.cache
def qwen_tokenizer():
    return transformers.Qwen2Tokenizer.from_pretrained(QWEN_TOKENIZER, chat_template=CHAT_TEMPLATE)


def require_t5():
    if not (T5_TOKENIZER / "tokenizer.json").exists():
        pytest.skip("T5's vocabulary could not be downloaded")


@functools.cache
def t5_tokenizer():
    require_t5()
    return transformers.T5Tokenizer.from_pretrained(T5_TOKENIZER)
