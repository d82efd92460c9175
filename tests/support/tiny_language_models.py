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
        architecture, tokenizer, own = KINDS[kind]
        self.folder = write_tokenizer(tokenizer, folder)
        self.chats = tokenizer in ("smollm", "qwen")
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
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config)
        # Biases start at 0 and norms at 1, which would hide their absence.
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.data += 0.2 * torch.randn_like(parameter)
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
        return transformers.AutoModelForCausalLM.from_pretrained(self.folder, dtype=dtype)

    def with_lora(self, dtype=torch.float32, seed=1, **options):
        """Its up matrices are not zero. Like ours, the adapter is fp32 in every precision."""
        model = self.load(dtype)
        usual = {"r": 4, "lora_alpha": 8, "target_modules": PROJECTIONS, "task_type": "CAUSAL_LM"}
        model = get_peft_model(model, LoraConfig(**usual | options))
        draws = torch.Generator().manual_seed(seed)
        for parameter in lora_parameters(model).values():
            parameter.data = 0.05 * torch.randn(parameter.shape, generator=draws)
        return model


def lora_parameters(model):
    """Under the names that our checkpoints use."""
    endings = {".lora_A.default.weight": ".down", ".lora_B.default.weight": ".up"}
    return {
        name.removeprefix("base_model.model.").replace(theirs, ours): parameter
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
