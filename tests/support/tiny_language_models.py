"""Small random language models of each architecture, and projects that train them."""

import copy
import json
import shutil

import torch
import transformers
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file

from tests.support.programs import Project
from tests.support.tiny_tokenizers import VOCABULARY_LIMIT, write_tokenizer

PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
# The linear layers that only some architectures have.
OTHER_PROJECTIONS = {
    "qwen3_5": ["in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"],
    "gemma4": ["per_layer_input_gate", "per_layer_projection"],
}
CHATML = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
GEMMA4 = {
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 24,
    "final_logit_softcapping": 3.0,
}
# Architecture, tokenizer and configuration. Windows and original lengths are shorter than the tests' texts.
KINDS = {
    "llama2": (
        "llama",
        "llama2_spm",
        {"num_key_value_heads": 4, "rope_scaling": {"type": "linear", "factor": 2.0}},
    ),
    "llama3": ("llama", "llama3", {"rope_theta": 500000.0, "rope_scaling": LLAMA3_ROPE}),
    "smollm": ("llama", "smollm", {"tie_word_embeddings": True, "rms_norm_eps": 1e-3}),
    "biased": (
        "llama",
        "llama2",
        {
            "attention_bias": True,
            "mlp_bias": True,
            "num_key_value_heads": 1,
            "max_position_embeddings": 80,
            "rope_scaling": {"rope_type": "dynamic", "factor": 4.0},
        },
    ),
    "mistral": ("mistral", "mistral", {"sliding_window": 24, "head_dim": 24}),
    "qwen2": (
        "qwen2",
        "qwen",
        {
            "use_sliding_window": True,
            "sliding_window": 70,
            "max_window_layers": 1,
            "tie_word_embeddings": True,
        },
    ),
    "qwen3": (
        "qwen3",
        "qwen",
        {
            "head_dim": 32,
            "rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64},
        },
    ),
    "qwen3_5": (
        "qwen3_5_text",
        "qwen3_5",
        {
            "layer_types": ["linear_attention", "full_attention", "linear_attention"],
            "head_dim": 32,
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "mrope_section": [2, 1, 1]},
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 6,
            "linear_key_head_dim": 16,
            "linear_value_head_dim": 16,
        },
    ),
    "gemma3": (
        "gemma3_text",
        "gemma",
        {
            "head_dim": 32,
            "query_pre_attn_scalar": 20,
            "sliding_window": 24,
            "sliding_window_pattern": 2,
            "rope_scaling": {"rope_type": "linear", "factor": 8.0},
        },
    ),
    # As the small ones are: with per-layer inputs, and layers that share keys.
    "gemma4": (
        "gemma4_text",
        "gemma",
        GEMMA4
        | {
            "num_hidden_layers": 6,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]
            + ["sliding_attention", "sliding_attention", "full_attention"],
            "intermediate_size": 96,
            "num_kv_shared_layers": 3,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 8,
            "vocab_size_per_layer_input": VOCABULARY_LIMIT,
        },
    ),
    # As the large ones are: the full layers' values are their keys.
    "gemma4_unified": (
        "gemma4_unified_text",
        "gemma",
        GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    ),
    "ministral3": (
        "ministral3",
        "ministral",
        {
            "head_dim": 32,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 1e6,
                "factor": 16.0,
                "original_max_position_embeddings": 32,
                "mscale": 1.0,
                "mscale_all_dim": 1.0,
                "llama_4_scaling_beta": 0.1,
            },
        },
    ),
}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
# The kind of its decoder, its architecture, and its vision_config.
MULTIMODAL_KINDS = {
    "qwen3_5_multimodal": (
        "qwen3_5",
        "qwen3_5",
        {"hidden_size": 32, "intermediate_size": 32, "depth": 1, "num_heads": 2, "out_hidden_size": 64},
    ),
    "gemma3_multimodal": ("gemma3", "gemma3", TOWER),
    "gemma4_multimodal": (
        "gemma4",
        "gemma4",
        TOWER | {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 16},
    ),
    "gemma4_unified_multimodal": (
        "gemma4_unified",
        "gemma4_unified",
        {"mm_embed_dim": 16, "output_proj_dims": 16, "mm_posemb_size": 16, "patch_size": 4},
    ),
    "ministral3_multimodal": ("ministral3", "mistral3", TOWER | {"head_dim": 16}),
}
CHATS = [
    [("Who keeps the lamp?", "The keeper does.")],
    [("猫が好きです", "Le café naïve 🐕"), ("And  then?", "We'll sail at 10:30.")],
    [("Hi", "Hello")],
    [("Tell me of the boats.", "They are loaded, and late. " * 9)],
    [("Count.", "1 2 3 4 5")],
    [("What is at night?", "The great lamp is lit, and the ships see it.")],
]
STORY = "The lighthouse keeper climbs the stairs each night, 猫 and all, and lights the great lamp. "


def messages_of(chat):
    roles = ("user", "assistant")
    return [{"role": role, "content": text} for turn in chat for role, text in zip(roles, turn, strict=True)]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def pickle_shards(folder):
    """Older models come so, and transformers no longer writes them."""

    def renamed(text):
        return text.replace("model-", "pytorch_model-").replace(".safetensors", ".bin")

    for shard in list(folder.glob("model-*.safetensors")):
        torch.save(load_file(shard), folder / renamed(shard.name))
        shard.unlink()
    index = folder / "model.safetensors.index.json"
    (folder / "pytorch_model.bin.index.json").write_text(renamed(index.read_text()))
    index.unlink()


def spell_as_transformers_4(path, own):
    config = json.loads(path.read_text())
    older = {"rope_theta": config.pop("rope_parameters")["rope_theta"], "torch_dtype": config.pop("dtype")}
    path.write_text(json.dumps(config | older | own))


class TinyLanguageModel:
    def __init__(self, kind, folder):
        kind, self.multimodal, vision = MULTIMODAL_KINDS.get(kind, (kind, None, None))
        architecture, tokenizer, own = KINDS[kind]
        self.projections = PROJECTIONS + OTHER_PROJECTIONS.get(kind, [])
        self.auto = transformers.AutoModelForImageTextToText if vision else transformers.AutoModelForCausalLM
        self.folder = write_tokenizer(tokenizer, folder)
        self.chats = tokenizer in ("smollm", "qwen", "qwen3_5")
        if self.chats:
            edit_json(folder / "tokenizer_config.json", chat_template=CHATML)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        usual = {
            "vocab_size": VOCABULARY_LIMIT,
            "hidden_size": 64,
            "intermediate_size": 160,
            "num_hidden_layers": 3,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "max_position_embeddings": 512,
            "eos_token_id": self.tokenizer.eos_token_id,
            "initializer_range": 0.12,
        }
        config = transformers.AutoConfig.for_model(architecture, **json.loads(json.dumps(usual | own)))
        if self.multimodal:
            parts = {"text_config": config.to_dict(), "vision_config": dict(vision)}
            tied = config.tie_word_embeddings
            config = transformers.AutoConfig.for_model(self.multimodal, tie_word_embeddings=tied, **parts)
        torch.manual_seed(0)
        model = self.auto.from_config(config)
        # Biases start at 0, and norms and scalars at 1, which would hide their absence.
        scalars = [buffer for name, buffer in model.named_buffers() if name.endswith("layer_scalar")]
        for parameter in [*model.parameters(), *scalars]:
            if parameter.dim() == 1:
                parameter.data += 0.2 * torch.randn_like(parameter)
        # Gemma 4 does not scale its scores, and its real norms of keys are small instead.
        for name, parameter in model.named_parameters():
            if kind.startswith("gemma4") and name.endswith("k_norm.weight"):
                parameter.data /= len(parameter) ** 0.5
        model.save_pretrained(folder, max_shard_size="300KB" if kind in ("llama2", "qwen3") else "1GB")
        if kind == "llama2":
            pickle_shards(folder)
        if kind in ("llama2", "llama3"):
            spell_as_transformers_4(folder / "config.json", own)

    def copy_to(self, folder):
        """To be changed by one test."""
        twin = copy.copy(self)
        twin.folder = shutil.copytree(self.folder, folder)
        return twin

    def load(self, dtype=torch.float32):
        return self.auto.from_pretrained(self.folder, dtype=dtype)

    def with_lora(self, dtype=torch.float32, seed=1, **options):
        """Its up matrices are not zero. Like ours, the adapter is fp32 in every precision."""
        model = self.load(dtype)
        targets = self.projections
        if self.multimodal:
            targets = rf".*language_model\..*\.({'|'.join(targets)})"
        usual = {"r": 4, "lora_alpha": 8, "target_modules": targets, "task_type": "CAUSAL_LM"}
        model = get_peft_model(model, LoraConfig(**usual | options))
        draws = torch.Generator().manual_seed(seed)
        for parameter in lora_parameters(model).values():
            parameter.data = 0.05 * torch.randn(parameter.shape, generator=draws)
        return model


def lora_parameters(model):
    """Under the names that our checkpoints use."""
    endings = {".lora_A.default.weight": ".down", ".lora_B.default.weight": ".up"}
    return {
        name.removeprefix("base_model.model.").replace("language_model.", "").replace(theirs, ours): parameter
        for name, parameter in model.named_parameters()
        for theirs, ours in endings.items()
        if name.endswith(theirs)
    }


def write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


class TextProject(Project):
    OWN_SETTINGS = (("preview__max_tokens", 6),)

    def __init__(self, folder, model, data=None, **settings):
        chats = ({"messages": messages_of(chat)} for chat in CHATS)
        super().__init__(folder, model, data or write_records(folder / "chats.jsonl", chats), **settings)

    def exported(self, name="test"):
        return load_file(self.output / name / "adapter_model.safetensors")
