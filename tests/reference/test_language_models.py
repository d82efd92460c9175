"""Logits, gradients and ten steps of each architecture, against transformers and PEFT."""

import itertools
import json

import pytest
import torch
from torch.nn.functional import cross_entropy
from transformers import get_scheduler

from tests.support.compare import DTYPES, FP32_TOLERANCE, assert_close, relative_error
from tests.support.programs import events_of, probe, refusal
from tests.support.tiny_language_models import (
    CHATS,
    KINDS,
    STORY,
    TextProject,
    edit_json,
    lora_parameters,
    messages_of,
    write_records,
)

# They cross the attention's blocks and every window, and rise because dynamic RoPE remembers in transformers.
LENGTHS = [3, 40, 75, 150]
LOSS_SCALE = 1024


def random_texts(seed):
    draws = torch.Generator().manual_seed(seed)
    return [torch.randint(1000, (length,), generator=draws) for length in LENGTHS]


def their_results(model, texts):
    """Each text alone, where ours are packed into one row."""
    logits = [model(text[None]).logits[0].float() for text in texts]
    losses = torch.cat(
        [cross_entropy(own[:-1], text[1:], reduction="none") for own, text in zip(logits, texts, strict=True)]
    )
    (losses.mean() * LOSS_SCALE).backward()
    gradients = {name: parameter.grad / LOSS_SCALE for name, parameter in lora_parameters(model).items()}
    return gradients | {"logits": torch.cat(logits).detach(), "losses": losses.detach()}


def our_results(model, adapter, texts, **request):
    lengths = [len(text) for text in texts]
    chosen = torch.cat([places[:-1] for places in torch.arange(sum(lengths)).split(lengths)])
    inputs = {"ids": torch.cat(texts), "chosen": chosen}
    request |= {"model": model.folder, "adapter": adapter, "lengths": lengths, "loss_scale": LOSS_SCALE}
    return probe("whole", inputs, "llama-probe", **request)


@pytest.mark.parametrize("kind", KINDS)
def test_logits_and_gradients_of_packed_and_single_texts(tiny_text, tmp_path, kind):
    model, texts = tiny_text(kind), random_texts(0)
    theirs = model.with_lora()
    theirs.save_pretrained(tmp_path)
    expected = their_results(theirs, texts)
    for recompute in (False, True):
        assert_close(our_results(model, tmp_path, texts, recompute=recompute), expected)
    theirs.zero_grad()
    assert_close(our_results(model, tmp_path, texts[-1:]), their_results(theirs, texts[-1:]))


@pytest.mark.parametrize("kind", ["qwen3_5", "gemma4"])
def test_adapters_of_scaled_or_host_embeddings_and_of_a_capped_head(tiny_text, tmp_path, kind):
    model, texts = tiny_text(kind), random_texts(0)
    theirs = model.with_lora(target_modules=["embed_tokens", "lm_head", "per_layer_model_projection"])
    embeddings = theirs.get_input_embeddings()
    # PEFT holds an embedding's matrices the other way round.
    matrices = {"up": embeddings.lora_embedding_A["default"], "down": embeddings.lora_embedding_B["default"]}
    for matrix in matrices.values():
        matrix.data = 0.05 * torch.randn(matrix.shape, generator=torch.Generator().manual_seed(2))
    theirs.save_pretrained(tmp_path, save_embedding_layers=False)
    expected = their_results(theirs, texts)
    expected |= {f"model.embed_tokens.{name}": own.grad.T / LOSS_SCALE for name, own in matrices.items()}
    for recompute in (False, True):
        assert_close(our_results(model, tmp_path, texts, recompute=recompute), expected)


# The keys that transformers writes, and what the first releases have in their place.
FIRST_SPELLINGS = {
    "qwen3_5": (["layer_types", "partial_rotary_factor"], {"full_attention_interval": 2}),
    "gemma3": (
        ["layer_types", "rope_parameters", "hidden_activation", "tie_word_embeddings"],
        {"rope_local_base_freq": 300, "rope_scaling": {"rope_type": "linear", "factor": 3.0}},
    ),
    "gemma4_unified": (
        ["layer_types", "per_layer_config", "rope_parameters"],
        {"global_head_dim": 32, "num_global_key_value_heads": 1},
    ),
    "ministral3": (["rope_parameters", "sliding_window", "rms_norm_eps"], {}),
}


@pytest.mark.parametrize("kind", FIRST_SPELLINGS)
def test_older_keys_and_omitted_defaults_are_read_as_transformers_reads_them(tiny_text, tmp_path, kind):
    model, ids = tiny_text(kind).copy_to(tmp_path / "model"), random_texts(0)[2]
    omitted, older = FIRST_SPELLINGS[kind]
    config = json.loads((model.folder / "config.json").read_text())
    kept = {key: value for key, value in config.items() if key not in omitted}
    (model.folder / "config.json").write_text(json.dumps(kept | older))
    ours = probe("whole", {"ids": ids}, "llama-probe", model=model.folder, lengths=[len(ids)])
    assert_close(ours, {"logits": model.load()(ids[None]).logits[0].detach()})
    assert (
        TextProject(tmp_path / "project", model.folder, model__chat_template="chatml").check()["warnings"]
        == []
    )


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("qwen3_5", {"model_type": "qwen3_5_moe_text"}, "mixture of experts"),
        ("qwen3_5", {"layer_types": ["linear_attention", "full_attention", "mamba"]}, "mamba"),
        ("qwen3_5", {"layer_types": ["linear_attention"] * 3}, "full_attention"),
        ("qwen3_5", {"linear_num_value_heads": 5}, "5 linear value heads"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"layer_types": ["full_attention"]}, "layer_types"),
        ("gemma4", {"enable_moe_block": True}, "mixture of experts"),
        ("gemma4", {"num_kv_shared_layers": 5}, "num_kv_shared_layers"),
        ("gemma4", {"per_layer_config": {"1": {"intermediate_size": 8}}}, "intermediate_size"),
        ("gemma4", {"hidden_activation": "relu"}, "relu"),
    ],
)
def test_what_cannot_be_computed_is_refused_by_name(tiny_text, tmp_path, kind, changes, cause):
    model = tiny_text(kind).copy_to(tmp_path / "model")
    edit_json(model.folder / "config.json", **changes)
    assert cause in refusal("sample", "--model", model.folder, "--prompt", "Hi")


def joined(draws):
    return {name: torch.cat([draw[name].flatten() for draw in draws]) for name in draws[0]}


# In fp16, the gradients of transformers' delta-net are NaN.
@pytest.mark.parametrize(
    ("kind", "precision"),
    [
        *itertools.product(["smollm", "mistral", "qwen3", "gemma3", "gemma4"], ["fp16", "bf16"]),
        ("qwen3_5", "bf16"),
    ],
)
def test_half_precision_errs_at_most_twice_as_much_as_theirs(tiny_text, tmp_path, kind, precision):
    model, ours, exact, half = tiny_text(kind), [], [], []
    for seed in range(3):
        texts, theirs = random_texts(seed), model.with_lora(seed=seed)
        theirs.save_pretrained(tmp_path)
        exact.append(their_results(theirs, texts))
        half.append(their_results(model.with_lora(DTYPES[precision], seed), texts))
        ours.append(our_results(model, tmp_path, texts, precision=precision))
    assert_close(joined(ours), joined(exact), joined(half))


@pytest.mark.parametrize("kind", KINDS)
def test_the_cache_gives_the_logits_of_transformers_own(tiny_text, tmp_path, kind):
    model, ids = tiny_text(kind), random_texts(1)[-1][:100]
    theirs = model.with_lora().requires_grad_(False)
    theirs.save_pretrained(tmp_path)
    rows, cache = [], None
    for unread in (ids[:50], *ids[50:].split(1)):
        result = theirs(unread[None], past_key_values=cache, use_cache=True)
        rows.append(result.logits[0, -1])
        cache = result.past_key_values
    ours = probe("cached", {"ids": ids}, "llama-probe", model=model.folder, adapter=tmp_path)
    assert_close(ours, {"logits": torch.stack(rows)})


STEPS, RATE, WARMUP, DECAY = 10, 2e-3, 3, 0.1
DOCUMENTS = [STORY[: 20 * count] * count for count in (1, 2, 3)] + ["Short.", "Two  spaces\n", STORY]


def labelled_chat(tokenizer, chat):
    messages = messages_of(chat)
    ids = tokenizer.apply_chat_template(messages).input_ids
    labels = [-100] * len(ids)
    for reply in range(1, len(messages), 2):
        start = len(tokenizer.apply_chat_template(messages[:reply], add_generation_prompt=True).input_ids)
        end = ids.index(tokenizer.eos_token_id, start) + 1
        labels[start:end] = ids[start:end]
    return ids, labels


def labelled_document(tokenizer, text):
    ids = [*tokenizer(text).input_ids, tokenizer.eos_token_id]
    return ids, ids


def padded_batch(examples):
    def padded(rows, filler):
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, filler)

    ids, labels = zip(*examples, strict=True)
    mask = padded([[1] * len(row) for row in ids], 0)
    return {"input_ids": padded(ids, 0), "attention_mask": mask, "labels": padded(labels, -100)}


def reference_run(model, batch, clip):
    parameters = lora_parameters(model)
    optimizer = torch.optim.AdamW(parameters.values(), lr=RATE, weight_decay=DECAY)
    rates = get_scheduler("cosine", optimizer, WARMUP, STEPS)
    losses, norms = [], []
    for _ in range(STEPS):
        losses.append(model(**batch).loss)
        losses[-1].backward()
        norms.append(torch.nn.utils.clip_grad_norm_(parameters.values(), clip))
        optimizer.step()
        rates.step()
        optimizer.zero_grad()
    results = parameters | {"loss": torch.stack(losses), "gradient_norm": torch.stack(norms)}
    return {name: tensor.detach() for name, tensor in results.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_ten_steps_accumulated_or_packed_follow_one_padded_batch(tiny_text, tmp_path, kind):
    model, data = tiny_text(kind), None
    if model.chats:
        examples = [labelled_chat(model.tokenizer, chat) for chat in CHATS]
    else:
        # transformers stretches dynamic RoPE for a whole padded batch by its longest text.
        documents = [text[:60] for text in DOCUMENTS] if kind == "biased" else DOCUMENTS
        examples = [labelled_document(model.tokenizer, text) for text in documents]
        data = write_records(tmp_path / "texts.jsonl", ({"text": text} for text in documents))
    theirs = model.with_lora()
    theirs.save_pretrained(tmp_path / "start")
    start = {name: parameter.detach().clone() for name, parameter in lora_parameters(theirs).items()}
    clip = 0.8 * reference_run(model.with_lora(), padded_batch(examples), 1e9)["gradient_norm"][0].item()
    expected = reference_run(theirs, padded_batch(examples), clip)
    assert min(relative_error(expected[name], start[name]) for name in start) > 100 * FP32_TOLERANCE

    project = TextProject(
        tmp_path / "project",
        model.folder,
        data,
        adapter__init_from=tmp_path / "start",
        train__steps=STEPS,
        train__batch_size=2,
        train__accumulation=3,
        train__learning_rate=RATE,
        train__warmup_steps=WARMUP,
        train__weight_decay=DECAY,
        train__clip_norm=clip,
        train__sequence_length=200,
        precision__base="fp32",
    )
    for name in ("apart", "packed"):
        steps = events_of("step", project.train(output__name=name, train__pack=name == "packed"))
        assert {step["tokens"] for step in steps} == {sum(len(ids) for ids, _ in examples)}
        curves = {key: torch.tensor([step[key] for step in steps]) for key in ("loss", "gradient_norm")}
        assert_close(project.stored(STEPS, name=name) | curves, expected)


def test_perplexity_is_that_of_the_held_out_replies(tiny_text, text_project):
    model = tiny_text("smollm")
    settings = {"validation__share": 0.4, "precision__base": "fp32", "train__steps": 1}
    held_out = [text["line"] - 1 for text in text_project.check(**settings)["texts"] if text["held_out"]]
    assert len(held_out) == 2
    loss = model.load()(
        **padded_batch([labelled_chat(model.tokenizer, CHATS[line]) for line in held_out])
    ).loss
    first = events_of("validation", text_project.train(**settings))[0]
    assert first["step"] == 0
    assert first["perplexity"] == pytest.approx(loss.exp().item(), rel=FP32_TOLERANCE)
