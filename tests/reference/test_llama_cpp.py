"""What the real llama.cpp computes from our GGUF files, and how it reads text with them."""

import unicodedata

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.reference.test_text_exports import our_logits
from tests.reference.test_tokenizers import corpus
from tests.support import llama_cpp, tiny_tokenizers
from tests.support.compare import assert_close, relative_error
from tests.support.gguf_exports import (
    PUBLISHED_TEMPLATES,
    merged_gguf,
    with_template,
)
from tests.support.llama_cpp import centred
from tests.support.programs import halftune
from tests.support.tiny_language_models import (
    CHATS,
    KINDS,
    MULTIMODAL_KINDS,
    STORY,
    TextProject,
    edit_json,
    messages_of,
)

pytestmark = pytest.mark.full

IDS = torch.randint(900, (150,), generator=torch.Generator().manual_seed(0))
# To which a file limits the context, for lack of a sliding window or of dynamic RoPE in llama.cpp.
CONTEXTS = {"mistral": 24, "qwen2": 70, "biased": 80}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 64}
VARIANTS = {
    "yarn_with_its_own_amplitude": ("qwen3", {"rope_parameters": YARN | {"attention_factor": 1.3}}),
    "yarn_with_its_own_ramp": ("smollm", {"rope_parameters": YARN | {"beta_fast": 4, "truncate": False}}),
    "gemma3_with_a_cap": ("gemma3", {"final_logit_softcapping": 2.0}),
    "gemma4_with_no_cap": ("gemma4_unified", {"final_logit_softcapping": None}),
}


@pytest.fixture(autouse=True)
def installed():
    llama_cpp.server_program()


def lengths_for(kind):
    """They cross the windows and original lengths. The server needs room for one more token."""
    longest = CONTEXTS.get(kind, len(IDS) + 2) - 2
    return [3, longest // 3, longest // 2, longest]


def at_lengths(logits, lengths):
    return {"logits": centred(logits[[length - 1 for length in lengths]].detach().float())}


def served_logits(server, lengths, strength=None):
    return {"logits": torch.stack([server.logits(IDS[:length], strength) for length in lengths])}


def half_logits(model, lengths):
    """Those of transformers in fp16, whose error sets the tolerance."""
    return at_lengths(model.with_lora(torch.float16)(IDS[None, : lengths[-1]]).logits[0], lengths)


@pytest.mark.parametrize("case", [*KINDS, *MULTIMODAL_KINDS, *VARIANTS])
def test_an_fp16_file_gives_our_logits(portable, tmp_path, case):
    kind, changes = VARIANTS.get(case, (case, {}))
    model, adapter, lengths = (
        portable(kind).copy_to(tmp_path / "model"),
        tmp_path / "adapter",
        lengths_for(kind),
    )
    edit_json(model.folder / "config.json", **changes)
    model.with_lora().save_pretrained(adapter)
    ours = at_lengths(our_logits(model.folder, IDS[: lengths[-1]], adapter=adapter)["logits"], lengths)
    with llama_cpp.served(merged_gguf(model.folder, adapter, tmp_path / "model.gguf")) as server:
        assert_close(served_logits(server, lengths), ours, half_logits(model, lengths))


@pytest.mark.parametrize("kind", KINDS)
def test_a_gguf_adapter_on_the_base_model_gives_the_merged_model(portable, tmp_path, kind):
    model, start, lengths = portable(kind), tmp_path / "start", lengths_for(kind)
    model.with_lora().save_pretrained(start)
    settings = {"adapter__init_from": start, "model__chat_template": "alpaca", "output__dtype": "fp32"}
    project = TextProject(tmp_path, model.folder, train__steps=1, **settings)
    project.train()
    adapter, peft = tmp_path / "adapter.gguf", project.output / "test"
    halftune(*project.arguments("export", "--format", "gguf", "--out", adapter))
    base = merged_gguf(model.folder, peft, tmp_path / "base.gguf", "--strength", 0, dtype="fp32")
    with llama_cpp.served(base, "--lora", adapter) as server:
        plain, adapted = (served_logits(server, lengths, strength) for strength in (0, 1))
    assert relative_error(adapted["logits"], plain["logits"]) > 0.05
    ours = at_lengths(our_logits(model.folder, IDS[: lengths[-1]], adapter=peft)["logits"], lengths)
    if kind.startswith("gemma"):
        # llama.cpp looks GELU up in a table of fp16 values.
        exact = at_lengths(model.with_lora()(IDS[None]).logits[0], lengths)["logits"]
        half = relative_error(half_logits(model, lengths)["logits"], exact)
        assert relative_error(adapted["logits"], ours["logits"]) < 2 * half
    else:
        assert_close(adapted, ours)


def with_tokenizer(model, kind, folder):
    twin = model.copy_to(folder)
    for name in ("token*", "chat_template*"):
        for file in folder.glob(name):
            file.unlink()
    twin.tokenizer = AutoTokenizer.from_pretrained(tiny_tokenizers.write_tokenizer(kind, folder))
    edit_json(folder / "config.json", eos_token_id=twin.tokenizer.eos_token_id)
    (folder / "generation_config.json").unlink()
    return twin


def differently_read(server, tokenizer, texts):
    return [text for text in texts if server.tokens(text, add_special=True) != tokenizer(text).input_ids]


def varied_texts(tokenizer, kind):
    """llama.cpp does not normalise."""
    markers = [token.content for token in tokenizer.added_tokens_decoder.values()]
    texts = [unicodedata.normalize("NFC", text) for text in corpus(markers) if text]
    if not kind.startswith(("llama2", "mistral")):
        return texts
    # As sentencepiece does, it adds a space even before a space, and after every added token. A file for
    # conversations turns that off where the tokenizer would add none.
    return [text for text in texts if text[0] not in " \u2581" and not any(mark in text for mark in markers)]


HOSTS = {"mistral": "mistral", "mistral_v3": "mistral", "tekken": "mistral", "ministral": "ministral3"}
HOSTS |= {"qwen": "qwen3", "qwen3_5": "qwen3_5", "gemma": "gemma3"}


@pytest.mark.parametrize(
    "kind, host",
    [*((kind, HOSTS.get(kind, "llama3")) for kind in tiny_tokenizers.KINDS), ("gemma", "gemma4_unified")],
)
def test_texts_have_the_tokens_that_transformers_gives_them(tiny_text, tmp_path, kind, host):
    model = with_tokenizer(tiny_text(host), kind, tmp_path / "model")
    halftune("merge", "--model", model.folder, "--out", tmp_path / "model.gguf")
    with llama_cpp.served(tmp_path / "model.gguf") as server:
        texts = varied_texts(model.tokenizer, kind)
        assert len(texts) > 80 and differently_read(server, model.tokenizer, texts) == []


def assert_conversations_are_read_alike(server, tokenizer, **variables):
    for opening in ([], [{"role": "system", "content": "Be brief."}]):
        messages = [*opening, *messages_of(CHATS[1])[:-1]]
        expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True, **variables).input_ids
        assert server.prompt_tokens(messages, **variables) == expected


@pytest.mark.parametrize(
    ("kind", "template"), [*PUBLISHED_TEMPLATES, ("mistral", "mistral"), ("llama2", "system_block")]
)
def test_conversations_in_each_familys_real_template_have_those_tokens(tiny_text, tmp_path, kind, template):
    model = with_template(tiny_text(kind), template, tmp_path / "model")
    halftune("merge", "--model", model.folder, "--out", tmp_path / "model.gguf")
    with llama_cpp.served(tmp_path / "model.gguf") as server:
        # llama.cpp would give a template today's date.
        assert_conversations_are_read_alike(
            server, model.tokenizer, enable_thinking=False, date_string="1 May"
        )


def test_the_real_smollm_has_its_tokens_and_logits(smollm, tmp_path):
    halftune("merge", "--model", smollm, "--out", tmp_path / "model.gguf", "--dtype", "fp16")
    tokenizer = AutoTokenizer.from_pretrained(smollm)
    ids = torch.tensor(tokenizer(STORY).input_ids)
    exact, half = (
        {
            "logits": centred(
                AutoModelForCausalLM.from_pretrained(smollm, dtype=dtype)(ids[None]).logits[0, -1].float()
            )
        }
        for dtype in (torch.float32, torch.float16)
    )
    with llama_cpp.served(tmp_path / "model.gguf") as server:
        assert_conversations_are_read_alike(server, tokenizer)
        assert_close({"logits": server.logits(ids)}, exact, half)
