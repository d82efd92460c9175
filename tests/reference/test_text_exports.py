"""What PEFT, transformers and llama.cpp make of our text exports, and what we make of PEFT's."""

import json

import gguf
import pytest
import torch
from peft import AutoPeftModelForCausalLM, PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support import llama_cpp
from tests.support.compare import FP32_TOLERANCE, assert_close, relative_error
from tests.support.gguf_exports import merged_gguf
from tests.support.programs import ROOT, events_of, halftune, probe
from tests.support.tiny_language_models import CHATS, TextProject, edit_json, messages_of

IDS = torch.randint(900, (50,), generator=torch.Generator().manual_seed(0))
MIXED = {
    "target_modules": r".*(q_proj|layers\.1\.mlp\.up_proj)",
    "rank_pattern": {"up_proj": 2},
    # Both match the last block, and the first counts.
    "alpha_pattern": {"layers.2.self_attn.q_proj": 3, "[q]_proj": 20},
}


def our_logits(folder, ids=IDS, **request):
    return probe("whole", {"ids": ids}, "llama-probe", model=folder, lengths=[len(ids)], **request)


def their_logits(model, ids=IDS):
    return {"logits": model(ids[None]).logits[0].detach()}


def trained_on_mixed_adapter(model, folder):
    """Its modules differ in rank and alpha, and one kind of layer is adapted in only one block."""
    model.with_lora(**MIXED).save_pretrained(folder / "start")
    settings = {
        "adapter__targets": ["k_proj", "v_proj", "o_proj", "gate_proj", "down_proj"],
        "adapter__rank": 6,
    }
    project = TextProject(
        folder, model.folder, adapter__init_from=folder / "start", train__steps=4, **settings
    )
    project.train(train__learning_rate=1e-2, model__chat_template="auto" if model.chats else "llama2")
    return project


@pytest.mark.parametrize("options", [{"use_rslora": True}, MIXED, {"layers_to_transform": [0, 2]}], ids=str)
@pytest.mark.parametrize("safe", [True, False], ids=["safetensors", "bin"])
def test_an_imported_adapter_has_the_strength_that_peft_gives_it(tiny_text, tmp_path, options, safe):
    model = tiny_text("qwen2")
    model.with_lora(**options).save_pretrained(tmp_path, safe_serialization=safe)
    expected = their_logits(PeftModel.from_pretrained(model.load(), tmp_path))
    assert_close(our_logits(model.folder, adapter=tmp_path), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["smollm", "mistral", "qwen3"])
def test_peft_gives_an_export_our_logits(tiny_text, tmp_path, monkeypatch, kind):
    model = tiny_text(kind)
    # The export names its model by its bare name.
    monkeypatch.chdir(model.folder.parent)
    project = trained_on_mixed_adapter(model, tmp_path)
    ours = our_logits(model.folder, checkpoint=project.checkpoint(4))
    assert relative_error(ours["logits"], their_logits(model.load())["logits"]) > 0.05
    assert_close(ours, their_logits(AutoPeftModelForCausalLM.from_pretrained(project.output / "test")))


@pytest.mark.parametrize("kind", ["llama2", "biased", "qwen2"])
def test_transformers_gives_a_merged_model_our_logits_and_its_template(tiny_text, tmp_path, kind):
    model = tiny_text(kind)
    project = trained_on_mixed_adapter(model, tmp_path)
    merged = tmp_path / "merged"
    halftune("merge", "--model", model.folder, "--adapter", project.output / "test", "--out", merged)
    ours = our_logits(model.folder, checkpoint=project.checkpoint(4))
    assert_close(their_logits(AutoModelForCausalLM.from_pretrained(merged)), ours)
    assert_close(our_logits(merged), ours)

    chat = AutoTokenizer.from_pretrained(merged).apply_chat_template(messages_of(CHATS[0])).input_ids
    assert len(chat) == project.check(model__path=merged)["texts"][0]["tokens"]
    assert ("[INST]" in model.tokenizer.decode(chat)) != model.chats


def test_a_merge_takes_a_strength_and_a_dtype(tiny_text, tmp_path):
    model = tiny_text("llama3")
    model.with_lora().save_pretrained(tmp_path / "adapter")
    flags = ["--strength", 0.5, "--dtype", "bf16", "--chat-template", "llama3", "--out", tmp_path / "merged"]
    halftune("merge", "--model", model.folder, "--adapter", tmp_path / "adapter", *flags)
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged", dtype="auto")
    expected = model.with_lora(lora_alpha=4).merge_and_unload().bfloat16()
    assert merged.dtype == torch.bfloat16
    assert_close(merged.state_dict(), expected.state_dict())


def test_several_adapters_are_merged_at_their_strengths_into_one_template(tiny_text, tmp_path):
    model, first, second = tiny_text("llama3"), tmp_path / "first", tmp_path / "second"
    model.with_lora().save_pretrained(first)
    model.with_lora(seed=2, r=2, target_modules=["q_proj"]).save_pretrained(second)
    (second / "chat_template.jinja").write_text("{{ messages[0].content }}:")
    merge = ["merge", "--model", model.folder, "--adapter", first, "--adapter", second, "--strength", -0.5]
    halftune(*merge, "--out", tmp_path / "merged")
    expected = model.with_lora().merge_and_unload()
    edit_json(second / "adapter_config.json", lora_alpha=-4)
    expected = PeftModel.from_pretrained(expected, second).merge_and_unload()
    assert_close(
        AutoModelForCausalLM.from_pretrained(tmp_path / "merged").state_dict(), expected.state_dict()
    )
    assert (tmp_path / "merged" / "chat_template.jinja").read_text() == "{{ messages[0].content }}:"
    (first / "chat_template.jinja").write_text("{{ messages[0].content }}!")
    assert "--chat-template" in halftune(*merge, "--out", tmp_path / "other", status=2).stderr


@pytest.mark.parametrize("kind", ["smollm", "mistral"])
def test_sample_writes_what_transformers_generates(tiny_text, tmp_path, kind):
    model, prompt = tiny_text(kind), "The keeper, 猫"
    theirs = model.with_lora()
    theirs.save_pretrained(tmp_path)
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
    ids = (
        model.tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
        if model.chats
        else model.tokenizer(prompt).input_ids
    )
    unspelled = list(range(len(model.tokenizer), 1000))
    whole = theirs.generate(
        torch.tensor([ids]), max_new_tokens=40, do_sample=False, suppress_tokens=unspelled
    )
    pieces = model.tokenizer.convert_ids_to_tokens(whole[0, len(ids) :])
    flags = ["--max-tokens", 40, "--precision", "fp32", *(["--system", "Be brief."] if model.chats else [])]
    ours = halftune(
        "sample", "--model", model.folder, "--adapter", tmp_path, "--prompt", prompt, *flags
    ).stdout

    # A random model writes stray bytes, and transformers gives up on the whole run that they stand in.
    def letters(text):
        return [letter for letter in text if letter.isascii() and letter.isalpha()]

    spelled = [chr(int(piece[3:5], 16)) if piece.startswith("<0x") else piece for piece in pieces]
    assert letters(ours) == letters("".join(spelled)) and len(letters(ours)) > 30


def assert_llama_cpp_agrees(folder, project, peft, step, ids, scratch):
    base, adapter = scratch / "base.gguf", scratch / "adapter.gguf"
    halftune(*project.arguments("export", "--format", "gguf", "--out", adapter, output__dtype="fp32"))
    merged_gguf(folder, peft, base, "--strength", 0, dtype="fp32")
    plain, tuned = (
        llama_cpp.centred(our_logits(folder, ids, **request)["logits"][-1])
        for request in ({}, {"checkpoint": step})
    )
    assert relative_error(tuned, plain) > 100 * FP32_TOLERANCE
    with llama_cpp.served(base, "--lora", adapter) as server:
        for strength, ours in ((0, plain), (1, tuned)):
            assert_close({"logits": server.logits(ids, strength)}, {"logits": ours})


@pytest.mark.parametrize("kind", ["smollm", "qwen2", "qwen3"])
def test_llama_cpp_gives_a_gguf_adapter_our_probabilities(tiny_text, tmp_path, kind):
    llama_cpp.server_program()
    model = tiny_text(kind)
    project = trained_on_mixed_adapter(model, tmp_path)
    assert_llama_cpp_agrees(
        model.folder, project, project.output / "test", project.checkpoint(4), IDS, tmp_path
    )


def test_llama_cpp_takes_an_adapter_of_the_embeddings_and_the_head(tiny_text, tmp_path):
    llama_cpp.server_program()
    model = tiny_text("llama3")
    settings = {"adapter__targets": ["embed_tokens", "lm_head"], "model__chat_template": "alpaca"}
    project = TextProject(tmp_path, model.folder, train__steps=4, train__learning_rate=1e-2, **settings)
    project.train()
    assert_llama_cpp_agrees(
        model.folder, project, project.output / "test", project.checkpoint(4), IDS, tmp_path
    )
    facts = json.loads(halftune("inspect", next(tmp_path.rglob("adapter.gguf")), "--json").stdout)
    assert facts["lora"] == {"modules": 2, "ranks": [4], "alphas": [4]}


@pytest.mark.parametrize("dtype, stored", [("fp16", "F16"), ("bf16", "BF16"), ("fp32", "F32")])
def test_the_gguf_library_reads_a_run_that_exports_gguf(tiny_text, tmp_path, dtype, stored):
    settings = {"output__format": "gguf", "output__dtype": dtype, "adapter__alpha": 6, "train__steps": 2}
    project = TextProject(tmp_path, tiny_text("mistral").folder, model__chat_template="mistral", **settings)
    assert project.train()[-1]["export"] == str(project.output / "test.gguf")
    file = gguf.GGUFReader(project.output / "test.gguf")
    facts = ("general.architecture", "general.type", "adapter.type", "adapter.lora.alpha")
    assert [file.fields[key].contents() for key in facts] == ["llama", "adapter", "lora", 6]
    tensors = {tensor.name: tensor for tensor in file.tensors}
    assert len(tensors) == 3 * 7 * 2 and {tensor.tensor_type.name for tensor in file.tensors} == {stored}
    down = tensors["blk.2.ffn_down.weight.lora_a"]
    expected = project.stored(2)["model.layers.2.mlp.down_proj.down"]
    assert relative_error(torch.tensor(gguf.dequantize(down.data, down.tensor_type)), expected) < 2**-8


def real_question(folder, question):
    chat = [{"role": "user", "content": question}]
    return torch.tensor(
        AutoTokenizer.from_pretrained(folder).apply_chat_template(chat, add_generation_prompt=True).input_ids
    )


def test_the_real_model_gives_the_logits_of_transformers(smollm):
    ids = real_question(smollm, "Où est le 猫?")
    theirs = AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32)
    assert_close(our_logits(smollm, ids), their_logits(theirs, ids))


@pytest.mark.full
def test_the_text_demo_learns_and_other_programs_load_it(smollm, tmp_path):
    demo = TextProject(tmp_path / "unused", smollm)
    demo.file, demo.output = tmp_path / "demo" / "project.toml", tmp_path / "demo" / "output"
    flags = ["--text", "--json", "--set", f"model.path={smollm}", "--set", "output.dtype=fp32"]
    events = [json.loads(line) for line in halftune("demo", tmp_path / "demo", *flags).stdout.splitlines()]
    perplexities = [event["perplexity"] for event in events_of("validation", events)]
    assert perplexities[-1] < perplexities[0] / 4
    for preview in events_of("preview", events)[-2:]:
        assert preview["prompt"] not in (ROOT / "resources" / "text-demo" / "galley.jsonl").read_text()
        assert preview["text"].startswith("Ahoy, matey!") and "Ahoy" not in preview["base_text"]

    ids, last = real_question(smollm, "What is for supper?"), demo.checkpoint(events[-1]["step"], "cook")
    base = AutoModelForCausalLM.from_pretrained(smollm, dtype=torch.float32)
    theirs = PeftModel.from_pretrained(base, events[-1]["export"])
    assert_close(our_logits(smollm, ids, checkpoint=last), their_logits(theirs, ids))
    assert_llama_cpp_agrees(smollm, demo, events[-1]["export"], last, ids, tmp_path)
