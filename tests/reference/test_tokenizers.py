"""Token ids, their ends and decoded text are those of transformers' AutoTokenizer."""

import functools
import itertools
import json
import random
import shutil
import subprocess
import unicodedata

import pytest
from tokenizers import Regex, Tokenizer, decoders, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer

from tests.support.programs import BIN
from tests.support.tiny_tokenizers import (
    KINDS,
    SENTENCES,
    VOCABULARY_LIMIT,
    sentencepiece_model,
    write_json,
    write_tokenizer,
)

AWKWARD = [
    *SENTENCES,
    *["", " ", "  ", "\n", "a", " a", "a ", "  two  spaces  ", "\n\n\n a\r\n\r\n\tb \n ", " " * 70 + "x"],
    *[
        "猫が好きです。中文，𠮷野家",
        "한국어 \u1112\u1161\u11ab 가\u11a7 \u1100\u1100\u1161",
        "مرحبا ١٢٣ नमस्ते สวัสดี",
    ],
    *[
        "👩‍👩‍👧‍👦 🏳️‍🌈🇯🇵👍🏽",
        "e\u0301 a\u0316\u0301\u0323 \u0301\u0301 \u212b \u0958 \u0f73 \u09c7\u09be \uf900",
    ],
    *[
        "1234567 3.14 1,000 ½ ² Ⅷ ０１２ x  12  y",
        "it's I'LL We'Ve 'd o'clock ’s 'ſ '''",
        "ǅungla İı ßẞ HTTPServer",
    ],
    *[
        "a\u00a0\u00a0b\u3000\u2028\u0085c \u180e\u180e d\u200b\ufeff",
        "\x00a\x04\x1c\x1f\x7f\ufffd\U0010ffff",
    ],
    *[
        "▁ ▁▁a▁ Ġa Ċ <0x0A> <0x41>",
        "<s <|im_end <<s>> </s</s> [INST",
        "so! ! and!  ! it",
        "a.,!? b//\n/c $+<=>^`|~",
    ],
]
# The other classes bring their own steps.
PLAIN = {"tokenizer_class": "PreTrainedTokenizerFast"}
CODE_MARKERS = ["▁<PRE>", "▁<MID>", "▁<SUF>", "▁<EOT>"]
BLOCKS = [(0, 0x250), (0x300, 0x370), (0x370, 0x1200), (0x2000, 0x3400), (0x1F300, 0x1FB00), (0, 0x110000)]


def is_comparable(character):
    """Libraries know different versions of Unicode, so characters newer than version 14 are left out."""
    return unicodedata.category(character) not in ("Cn", "Cs")


def random_texts(markers, count):
    draw = random.Random(5)
    words = " ".join(SENTENCES).split(" ")

    def fragment():
        unicode = (chr(draw.randrange(*block)) for block in [draw.choice(BLOCKS)] * draw.randint(1, 4))
        space = draw.choice([" ", " ", "  ", "\n", "\r\n", "\t", "\u00a0"])
        return draw.choice(
            ["".join(filter(is_comparable, unicode)), space, *map(draw.choice, (words, markers))]
        )

    return ["".join(fragment() for _ in range(draw.randint(1, 12))) for _ in range(count)]


def corpus(markers):
    forms = ["{0}", "{0}{0}", "{0}a", "a{0}b", " {0} ", "a  {0}  b", "é{0}_", "\n{0}\n{0} {0}", "{0} a{0}."]
    return [
        *AWKWARD,
        *(form.format(marker) for form in forms for marker in markers),
        *random_texts(markers, 300),
    ]


def run_probe(folder, **request):
    request = json.dumps({"encode": [], "decode": [], "bytes": [], "added": []} | request)
    return subprocess.run([BIN / "tokenizer-probe", folder], input=request.encode(), capture_output=True)


def ask(folder, **request):
    result = run_probe(folder, **request)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def ends_in_bytes(text, offsets):
    sizes = [0, *itertools.accumulate(len(character.encode()) for character in text)]
    return list(itertools.accumulate((sizes[end] for _, end in offsets), max))


def has_true_offsets(reference, text):
    """transformers' offsets fall short after a byte that has no token, and where NFC joins characters."""
    backend = reference.backend_tokenizer
    if isinstance(backend.normalizer, normalizers.NFC) and not unicodedata.is_normalized("NFC", text):
        return False
    if isinstance(backend.decoder, decoders.ByteLevel):
        spelled = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str(text)
        return all(backend.token_to_id(letter) is not None for word, _ in spelled for letter in word)
    return True


def assert_agrees(folder, compare_ends=True):
    reference = AutoTokenizer.from_pretrained(folder)
    added = reference.get_added_vocab()
    texts = corpus(sorted(added))
    expected = reference(texts, add_special_tokens=False, return_offsets_mapping=True)
    draw = random.Random(1)
    jumbles = [draw.choices(range(len(reference) + 20), k=draw.randint(1, 6)) for _ in range(300)]
    answer = ask(folder, encode=texts, decode=expected.input_ids + jumbles, added=[*added, "the"])

    assert answer["size"] == len(reference)
    assert answer["added"] == [*added.values(), added.get("the")]
    assert answer["beginning"] == [reference.bos_token_id, reference.bos_token or ""]
    assert answer["ending"] == [reference.eos_token_id, reference.eos_token or ""]
    plain = reference("the", return_special_tokens_mask=True)
    assert answer["opening"] == plain.input_ids[: plain.special_tokens_mask.index(0)]

    encodings = zip(texts, answer["encode"], expected.input_ids, expected.offset_mapping, strict=True)
    for text, ours, ids, offsets in encodings:
        assert ours["ids"] == ids, ascii(text)
        assert ours["ends"] == sorted(ours["ends"]), ascii(text)
        if compare_ends and has_true_offsets(reference, text):
            assert ours["ends"] == ends_in_bytes(text, offsets), ascii(text)
    for ids, text in zip(expected.input_ids + jumbles, answer["decode"], strict=True):
        assert text == reference.decode(ids, clean_up_tokenization_spaces=False), ids


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return functools.cache(lambda kind: write_tokenizer(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture
def variant(original, tmp_path):
    """A kind with other steps in tokenizer.json, and other settings. A setting of ... is taken out."""

    def write(kind, steps=None, **settings):
        shutil.copytree(original(kind), tmp_path, dirs_exist_ok=True)
        if steps:
            tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
            for name, step in steps.items():
                setattr(tokenizer, name, step)
            tokenizer.save(str(tmp_path / "tokenizer.json"))
            settings = PLAIN | settings
        config = read_json(tmp_path / "tokenizer_config.json") | settings
        write_json(tmp_path / "tokenizer_config.json", {k: v for k, v in config.items() if v is not ...})
        return tmp_path

    return write


def read_json(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind(original, kind):
    assert_agrees(original(kind))
    assert ask(original(kind))["size"] <= VOCABULARY_LIMIT


@pytest.mark.parametrize(
    ("kind", "model_type"),
    [
        ("llama2", "llama"),
        ("llama2", "mistral"),
        ("llama2_spm", "mistral"),
        ("llama3", "llama"),
        ("llama3", "qwen2"),
        ("qwen", "qwen3"),
        ("qwen", "qwen3_5"),
        ("ministral", "mistral3"),
    ],
)
def test_the_type_of_the_model_may_overrule_the_class(variant, kind, model_type):
    folder = variant(kind, tokenizer_class="LlamaTokenizerFast")
    write_json(folder / "config.json", {"model_type": model_type})
    assert_agrees(folder)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_as_transformers_saves_it(original, kind, tmp_path):
    AutoTokenizer.from_pretrained(original(kind)).save_pretrained(tmp_path)
    assert not {"legacy", "add_bos_token"} & set(read_json(tmp_path / "tokenizer_config.json"))
    assert_agrees(tmp_path)


def test_real_smollm(smollm):
    assert_agrees(smollm)


@pytest.mark.parametrize("kind", ["smollm", "llama3", "tekken", "qwen", "qwen3_5"])
def test_every_character_is_classed_and_normalized_alike(variant, kind):
    # One token for each word, so that the ends show each cut even where no merge would.
    folder = variant(kind, **PLAIN)
    parts = read_json(folder / "tokenizer.json")
    parts["model"] |= {"vocab": {"\0": 0}, "merges": [], "unk_token": "\0", "fuse_unk": True}
    write_json(folder / "tokenizer.json", parts | {"post_processor": None})
    rare = [c for c in map(chr, range(0x20100)) if unicodedata.category(c) not in ("Lo", "Co", "So")]
    characters = filter(is_comparable, [*rare, *map(chr, range(0, 0x32000, 7))])
    text = unicodedata.normalize("NFC", "".join(f"a{c}B{c}.{c} {c}" for c in characters))
    expected = AutoTokenizer.from_pretrained(folder)(text, return_offsets_mapping=True)
    assert ask(folder, encode=[text])["encode"][0]["ends"] == ends_in_bytes(text, expected.offset_mapping)


def test_every_accent_is_ordered_and_composed_alike(original):
    characters = list(filter(is_comparable, map(chr, range(0x30000))))
    texts = [f"a{c}\u0334\u0345{c}\u0301" for c in characters if unicodedata.combining(c)]
    texts += [c + unicodedata.normalize("NFD", c) for c in characters if unicodedata.decomposition(c)]
    expected = AutoTokenizer.from_pretrained(original("qwen"))(texts).input_ids
    encodings = zip(texts, ask(original("qwen"), encode=texts)["encode"], expected, strict=True)
    assert [ascii(text) for text, ours, ids in encodings if ours["ids"] != ids] == []


def test_a_token_covers_the_accents_that_were_composed_into_it(original):
    text = "e\u0301<|im_end|>\u1112\u1161\u11ab"
    assert sorted(set(ask(original("qwen"), encode=[text])["encode"][0]["ends"])) == [3, 13, 22]


def test_ends_stay_true_after_a_byte_that_has_no_token(smollm):
    assert ask(smollm, encode=["\x04\x04! a"])["encode"][0]["ends"] == [3, 5]


@pytest.mark.parametrize("kind", KINDS)
def test_the_bytes_of_tokens_make_up_the_text(original, kind):
    text = unicodedata.normalize("NFC", " ".join(SENTENCES) + " 𠮷👍🏽")
    ids = ask(original(kind), encode=[text])["encode"][0]["ids"]
    whole = b"".join(map(bytes, ask(original(kind), bytes=[*ids, -1, 10**6])["bytes"]))
    assert whole.decode() == (" " if kind.startswith(("llama2", "mistral")) else "") + text


@pytest.mark.parametrize("kind", ["smollm", "llama2", "mistral", "llama3", "tekken", "qwen"])
def test_long_runs(original, kind):
    texts = [run * 100_000 + "x" for run in (" ", "\n", " \n", "A", "7", "!", "猫", "\u0301\u0316")]
    expected = AutoTokenizer.from_pretrained(original(kind))(texts, add_special_tokens=False).input_ids
    for text, ours, ids in zip(texts, ask(original(kind), encode=texts)["encode"], expected, strict=True):
        assert (ours["ids"] == ids) is True, ascii(
            text[:2]
        )  # pytest would take minutes to show a difference.
        assert ours["ends"][-1] == len(text.encode())
        assert ours["seconds"] < 5


@pytest.mark.parametrize("kind", ["llama2", "qwen"])
def test_a_document_of_megabytes(original, kind):
    text = " ".join(random.Random(2).choices(" ".join(SENTENCES).split(" "), k=350_000))
    expected = AutoTokenizer.from_pretrained(original(kind))(text, add_special_tokens=False).input_ids
    ours = ask(original(kind), encode=[text])["encode"][0]
    assert (ours["ids"] == expected) is True
    assert ours["seconds"] < 20


def test_a_pattern_that_outgrows_the_jit_stack(variant):
    steps = [pre_tokenizers.Split(Regex("(?:ab|a)+"), "isolated"), pre_tokenizers.ByteLevel(use_regex=False)]
    folder = variant("qwen", {"pre_tokenizer": pre_tokenizers.Sequence(steps)})
    text = "aba" * 30_000 + "c"
    expected = AutoTokenizer.from_pretrained(folder)(text).input_ids
    assert (ask(folder, encode=[text])["encode"][0]["ids"] == expected) is True


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace(variant, scheme, split):
    options = {"prepend_scheme": scheme, "split": split}
    steps = {"pre_tokenizer": pre_tokenizers.Metaspace(**options), "decoder": decoders.Metaspace(**options)}
    assert_agrees(variant("mistral", steps))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_splitting_behaviors(variant, behavior, invert):
    steps = [
        pre_tokenizers.Split(Regex(r"[aeh\s]|n*"), behavior, invert),
        pre_tokenizers.Metaspace(split=False),
    ]
    assert_agrees(variant("mistral", {"pre_tokenizer": pre_tokenizers.Sequence(steps)}))


def test_rarer_steps(variant):
    cuts = [
        pre_tokenizers.Digits(),
        pre_tokenizers.Split(".", "removed"),
    ]
    steps = {
        "normalizer": normalizers.Sequence(
            [normalizers.Replace(Regex(" {2,}"), " "), normalizers.Replace("?", "")]
        ),
        "pre_tokenizer": pre_tokenizers.Sequence([*cuts, pre_tokenizers.ByteLevel(add_prefix_space=True)]),
        "post_processor": processors.TemplateProcessing(
            single="<s> [INST] $A </s>", special_tokens=[("<s>", 1), ("</s>", 2), ("[INST]", 3)]
        ),
    }
    assert_agrees(variant("tekken", steps))


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("fallback", ["none", "partial"])
def test_unknown_characters(variant, fuse, fallback):
    path = variant("llama2", **PLAIN) / "tokenizer.json"
    parts = read_json(path)
    parts["model"] |= {"fuse_unk": fuse, "byte_fallback": fallback == "partial"}
    parts["model"]["vocab"]["<gone>"] = parts["model"]["vocab"].pop("<0xF0>")
    write_json(path, parts | {"decoder": None})
    # transformers puts an unknown token after the bytes that follow it, and its offsets go astray.
    assert_agrees(path.parent, compare_ends=fallback == "none")


@pytest.mark.parametrize("prefix", [..., None, False, True])
@pytest.mark.parametrize("legacy", [..., False, True])
@pytest.mark.parametrize("kind", ["llama2_spm", "mistral_v3"])
def test_settings_of_llama_tokenizers(variant, kind, legacy, prefix):
    assert_agrees(variant(kind, legacy=legacy, add_prefix_space=prefix))


def test_ids_do_not_depend_on_having_both_files(variant):
    folder = variant("mistral_v3", legacy=True)
    texts = corpus(["<s>", "[INST]"])
    expected = AutoTokenizer.from_pretrained(folder)(texts, add_special_tokens=False).input_ids
    (folder / "tokenizer.model").unlink()
    assert [ours["ids"] for ours in ask(folder, encode=texts)["encode"]] == expected


@pytest.mark.parametrize("prefix", [..., None, False, True])
def test_add_prefix_space_overrides_a_lone_byte_level(variant, prefix):
    steps = {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=prefix is not True)}
    assert_agrees(variant("tekken", steps, add_prefix_space=prefix))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama2", {"add_bos_token": False, "add_eos_token": True}),
        ("llama2", {"add_bos_token": ..., "bos_token": ..., "eos_token": ..., "added_tokens_decoder": ...}),
        ("llama2", {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": False}),
        (
            "llama2",
            {"bos_token": "<begin>", "pad_token": "<pad>", "additional_special_tokens": ["<a>", "the"]},
        ),
        ("llama2", {"eos_token": {"__type": "AddedToken", "content": "<end>", "lstrip": True}}),
        ("llama2", {"tokenizer_class": "CodeLlamaTokenizer", "additional_special_tokens": CODE_MARKERS}),
        ("llama3", {"add_bos_token": False, "eos_token": None}),
        ("llama3", {"tokenizer_class": "LlamaTokenizerFast", "add_bos_token": False}),
        ("smollm", {"add_bos_token": True, "bos_token": ..., "eos_token": ...}),
        ("qwen", {"eos_token": ..., "bos_token": ...}),
    ],
)
def test_named_tokens_and_classes(variant, kind, settings):
    assert_agrees(variant(kind, **settings))


@pytest.mark.parametrize(
    ("kind", "model_type"), [("llama2", "llama"), ("llama2_spm", "mistral"), ("qwen", "qwen3")]
)
def test_without_settings_the_model_type_decides(variant, kind, model_type):
    folder = variant(kind)
    (folder / "tokenizer_config.json").unlink()
    write_json(folder / "config.json", {"model_type": model_type})
    assert_agrees(folder)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [("llama2", {}), ("llama2", PLAIN), ("llama2_spm", {}), ("mistral", {}), ("qwen", {})],
)
def test_added_tokens_that_only_the_settings_list(original, variant, kind, settings, normalized):
    listed = read_json(original(kind) / "tokenizer_config.json")["added_tokens_decoder"]
    next(iter(listed.values()))["rstrip"] = True
    tokens = [
        {"content": "<left>", "lstrip": True, "special": True},
        {"content": "<right>", "rstrip": True},
        {"content": "<right>most", "lstrip": True, "rstrip": True},
        {"content": "lamp", "single_word": True},
        {"content": "two words"},
        {"content": "cafe\u0301"},
    ]
    listed |= {str(2000 + at): token | {"normalized": normalized} for at, token in enumerate(tokens)}
    assert_agrees(variant(kind, added_tokens_decoder=listed, **settings))


@pytest.mark.parametrize("kind", ["llama2", "llama2_spm", "mistral"])
def test_the_files_of_older_models(variant, kind):
    def older(content):
        return {
            "content": content,
            "lstrip": False,
            "rstrip": False,
            "normalized": True,
            "single_word": False,
        }

    names = {
        key: older(text) | {"__type": "AddedToken"}
        for key, text in [("bos_token", "<s>"), ("unk_token", "<unk>")]
    }
    folder = variant(kind, added_tokens_decoder=..., **names)
    special = {"eos_token": older("<|im_end|>"), "pad_token": "[PAD]", "additional_special_tokens": ["<x>"]}
    write_json(folder / "special_tokens_map.json", special)
    write_json(folder / "added_tokens.json", {"[PAD]": 902, "<|im_end|>": 900, "<|im_start|>": 901})
    assert_agrees(folder)


def test_a_sentencepiece_model_without_byte_fallback(variant):
    # Llama's class drops what it cannot spell, and transformers' offsets then fall short.
    for settings in (PLAIN, {}):
        folder = variant("llama2_spm", **settings)
        (folder / "tokenizer.model").write_bytes(sentencepiece_model(byte_fallback=False))
        assert_agrees(folder, compare_ends=settings == PLAIN)


def test_sentencepiece_tokens_that_span_words(variant):
    folder = variant("llama2_spm")
    (folder / "tokenizer.model").write_bytes(sentencepiece_model(split_by_whitespace=False))
    assert "▁" in "".join(token.lstrip("▁") for token in AutoTokenizer.from_pretrained(folder).get_vocab())
    assert_agrees(folder)


def test_a_unigram_model_is_refused_by_name(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(sentencepiece_model(model_type="unigram", vocab_size=450))
    assert b'tokenizer.model: its model "Unigram" is not supported' in run_probe(tmp_path).stderr
