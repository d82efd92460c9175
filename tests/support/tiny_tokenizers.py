"""Small tokenizers, trained on the spot, whose files are shaped as each family's real ones."""

import functools
import io
import json
import random
from pathlib import Path

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers.tokenization_utils_base import generate_merges

# No kind has more tokens than this.
VOCABULARY_LIMIT = 1000
TRAINED_TOKENS = 900

SENTENCES = [
    "The lighthouse keeper climbs the stairs each night and lights the great lamp.",
    "It's late, isn't it? We'll sail when they've loaded the boats; I'm sure you'd agree.",
    "You are a helpful assistant. The user asks a question and the system gives an answer.",
    "Below is an instruction that describes a task. Write a response that completes the request.",
    "In 1987 there were 12345 ships, 3.14 miles out, at 10:30 and 2024-01-02.",
    "def main():\n    for item in items:\n        print(item)\n\n\treturn None\r\n",
    "THE QUICK Brown Fox jumps over the lazy dog... (really!) path/to/file ### done",
    "Le café naïve, señor Müller. Привет, мир! 猫が好きです。你好，世界 한국어 🐕 ❤️",
]
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
WORD_PATTERNS = {
    "llama3": "|".join([CONTRACTIONS, LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES]),
    "qwen": "|".join([CONTRACTIONS, LEAD + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES]),
    "qwen3_5": "|".join([CONTRACTIONS, LEAD + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES]),
    "tekken": "|".join(
        [f"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*", r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*", SPACES]
    ),
}
MISTRAL_CONTROLS = ["[INST]", "[/INST]", "[TOOL_CALLS]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"]
MINISTRAL_CONTROLS = ["[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[THINK]", "[/THINK]", "[ARGS]"]
# Those of both generations.
GEMMA_CONTROLS = [
    "<mask>",
    "<start_of_turn>",
    "<end_of_turn>",
    "<|turn>",
    "<turn|>",
    "<|think|>",
    '<|"|>',
] + [mark for name in ("channel", "tool_call", "tool_response") for mark in (f"<|{name}>", f"<{name}|>")]
LLAMA3_SPECIALS = [
    "<|begin_of_text|>",
    "<|end_of_text|>",
    "<|reserved_special_token_0|>",
    "<|finetune_right_pad_id|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|python_tag|>",
]


@functools.cache
def training_lines():
    draw = random.Random(0)
    words = " ".join(SENTENCES).split(" ")
    syllables = [first + second for first in "bcdfghklmnprstvw" for second in ("a", "e", "i", "on", "er")]
    made_up = ["".join(draw.choices(syllables, k=draw.randint(1, 3))) for _ in range(400)]
    return SENTENCES * 20 + [" ".join(draw.choices(words + made_up, k=12)) for _ in range(400)]


def write_json(path, content):
    path.write_text(json.dumps(content, ensure_ascii=False))


def byte_level(cutter, first_tokens=(), **options):
    tokenizer = Tokenizer(models.BPE(**options))
    if cutter in WORD_PATTERNS:
        first = pre_tokenizers.Split(Regex(WORD_PATTERNS[cutter]), "isolated")
    else:
        first = pre_tokenizers.Digits(individual_digits=True)
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=cutter not in WORD_PATTERNS)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, spelling])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=TRAINED_TOKENS,
        special_tokens=list(first_tokens),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(training_lines(), trainer)
    return tokenizer


def beginning_with(tokenizer, token):
    return processors.TemplateProcessing(
        single=f"{token} $A",
        pair=f"{token} $A {token}:1 $B:1",
        special_tokens=[(token, tokenizer.token_to_id(token))],
    )


def save(tokenizer, folder, merges_as_strings=False, **config):
    parts = json.loads(tokenizer.to_str())
    if merges_as_strings:
        parts["model"]["merges"] = [" ".join(pair) for pair in parts["model"]["merges"]]
    write_json(folder / "tokenizer.json", parts)
    listed = {token.pop("id"): token for token in parts["added_tokens"]}
    write_json(
        folder / "tokenizer_config.json",
        {"added_tokens_decoder": listed, "clean_up_tokenization_spaces": False, **config},
    )


def write_smollm(folder):
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<repo_name>", "<file_sep>"]
    save(
        byte_level("digits", specials),
        folder,
        merges_as_strings=True,
        tokenizer_class="GPT2Tokenizer",
        add_prefix_space=False,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        unk_token="<|endoftext|>",
    )


def write_llama3(folder):
    parts = json.loads(byte_level("llama3", ignore_merges=True).to_str())
    # As in the real one, merges do not reach every token.
    del parts["model"]["merges"][-100:]
    tokenizer = Tokenizer.from_str(json.dumps(parts))
    tokenizer.add_special_tokens(LLAMA3_SPECIALS)
    tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(trim_offsets=False), beginning_with(tokenizer, "<|begin_of_text|>")]
    )
    names = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}
    save(tokenizer, folder, tokenizer_class="PreTrainedTokenizerFast", **names)


def write_tekken(folder, controls=(), named="PreTrainedTokenizerFast"):
    specials = ["<unk>", "<s>", "</s>", *MISTRAL_CONTROLS, "<pad>", *controls]
    tokenizer = byte_level("tekken", specials, ignore_merges=True)
    tokenizer.post_processor = beginning_with(tokenizer, "<s>")
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    options = {"add_bos_token": True, "add_prefix_space": False}
    save(tokenizer, folder, tokenizer_class=named, **names, **options)


def write_qwen(folder, cutter="qwen", named="Qwen2Tokenizer"):
    tokenizer = byte_level(cutter, continuing_subword_prefix="", end_of_word_suffix="")
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    plain = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
    tokenizer.add_tokens([AddedToken(content, normalized=False) for content in plain])
    names = {"bos_token": None, "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "unk_token": None}
    save(tokenizer, folder, tokenizer_class=named, add_prefix_space=False, **names)


def sentencepiece_model(**options):
    model = io.BytesIO()
    as_llama = {
        "model_type": "bpe",
        "vocab_size": TRAINED_TOKENS,
        "byte_fallback": True,
        "split_digits": True,
        "allow_whitespace_only_pieces": True,
        "remove_extra_whitespaces": False,
        "normalization_rule_name": "identity",
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training_lines()),
        model_writer=model,
        num_threads=1,
        minloglevel=2,
        **as_llama | options,
    )
    return model.getvalue()


def converted_sentencepiece(model, legacy, beginning="<s>"):
    """As the tokenizer.json of the published Llama 2 (`legacy`) and Mistral models."""
    pieces = ModelProto.FromString(model).pieces
    vocabulary = {piece.piece: number for number, piece in enumerate(pieces)}
    merges = generate_merges(vocabulary, [(piece.piece, piece.score) for piece in pieces])
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    kinds = ModelProto.SentencePiece
    tokenizer.add_tokens(
        [
            AddedToken(piece.piece, normalized=False, special=piece.type != kinds.USER_DEFINED)
            for piece in pieces
            if piece.type in (kinds.UNKNOWN, kinds.CONTROL, kinds.USER_DEFINED)
        ]
    )
    if legacy:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    tokenizer.post_processor = beginning_with(tokenizer, beginning)
    return tokenizer


def write_sentencepiece(folder, legacy, files, training=None, **config):
    model = folder / "tokenizer.model"
    model.write_bytes(sentencepiece_model(**training or {}))
    converted = converted_sentencepiece(model.read_bytes(), legacy)
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": None}
    options = {"add_bos_token": True, "add_eos_token": False, "legacy": legacy, **config}
    save(converted, folder, tokenizer_class="LlamaTokenizer", **names, **options)
    for name in {"tokenizer.json", "tokenizer.model"} - set(files):
        (folder / name).unlink()


def write_gemma(folder):
    names = {"pad": "<pad>", "eos": "<eos>", "bos": "<bos>", "unk": "<unk>"}
    training = {f"{name}_id": number for number, name in enumerate(names)}
    training |= {f"{name}_piece": text for name, text in names.items()}
    own = {"control_symbols": GEMMA_CONTROLS, "user_defined_symbols": ["\n", "\n\n", "<b>"]}
    model = sentencepiece_model(add_dummy_prefix=False, **training, **own)
    parts = json.loads(converted_sentencepiece(model, False, "<bos>").to_str())
    # As in the real one, a token has a space inside it.
    for left, right in [("!", "▁"), ("!▁", "!")]:
        parts["model"]["vocab"][left + right] = len(parts["model"]["vocab"])
        parts["model"]["merges"].insert(0, [left, right])
    tokenizer = Tokenizer.from_str(json.dumps(parts))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokens = {f"{name}_token": text for name, text in names.items()}
    save(tokenizer, folder, tokenizer_class="GemmaTokenizer", add_bos_token=True, **tokens)


WRITERS = {
    "smollm": write_smollm,
    "llama2": lambda folder: write_sentencepiece(folder, True, ["tokenizer.json"]),
    "llama2_spm": lambda folder: write_sentencepiece(folder, True, ["tokenizer.model"]),
    "llama3": write_llama3,
    "mistral": lambda folder: write_sentencepiece(folder, False, ["tokenizer.json"], add_prefix_space=None),
    "mistral_v3": lambda folder: write_sentencepiece(
        folder,
        False,
        ["tokenizer.json", "tokenizer.model"],
        {"control_symbols": MISTRAL_CONTROLS, "user_defined_symbols": ["[REFERENCE_DOC_0]"]},
        add_prefix_space=True,
    ),
    "tekken": write_tekken,
    "ministral": lambda folder: write_tekken(folder, MINISTRAL_CONTROLS, "TokenizersBackend"),
    "qwen": write_qwen,
    "qwen3_5": lambda folder: write_qwen(folder, "qwen3_5", "Qwen3_5Tokenizer"),
    "gemma": write_gemma,
}
KINDS = tuple(WRITERS)


def write_tokenizer(kind, folder):
    """Writes the tokenizer of one of KINDS, with its tokenizer_config.json and no chat template."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    WRITERS[kind](folder)
    return folder
