"""The parts of a run that any model has, on a language model."""

import os
import shutil
import statistics
import time

import peft
import torch
import transformers

from tests.bench.features.inputs import (
    LINEAR_LAYERS,
    chats,
    language_model,
    parameters_of,
    sentence,
    text_project,
)
from tests.bench.features.timing import TimedRun, Timing, seconds_in_new_memory, seconds_of

STEPS = 4
# The peer is fastest in bf16 on a CPU that multiplies that, and in fp32 on any other.
HAS_BF16 = torch.cpu._is_avx512_bf16_supported()
OUR_BASE, PEER_DTYPE = ("bf16", torch.bfloat16) if HAS_BF16 else ("fp16", torch.float32)


def peer_model(folder, dtype=PEER_DTYPE):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def median_seconds(work, before=lambda: None):
    times = []
    for _ in range(STEPS):
        before()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def peer_optimizers():
    import bitsandbytes  # noqa: PLC0415
    import prodigyopt  # noqa: PLC0415

    plain = {"relative_step": False, "scale_parameter": False}
    return {
        "adamw": ("PyTorch", lambda values: torch.optim.AdamW(values, 1e-5, fused=True)),
        "adamw8bit": ("bitsandbytes", lambda values: bitsandbytes.optim.AdamW8bit(values, 1e-5)),
        "adafactor": ("transformers", lambda values: transformers.Adafactor(values, 1e-5, **plain)),
        "prodigy": (
            "prodigyopt",
            lambda values: prodigyopt.Prodigy(values, use_bias_correction=True, safeguard_warmup=True),
        ),
    }


def optimizers(scratch, scale):
    """The update of a full fine-tune, with clipping."""
    settings = {"task": "full", "train__steps": 100, "precision__base": "fp32", "train__clip_norm": 0.01}
    for name, (peer_name, make) in peer_optimizers().items():
        rate = 1 if name == "prodigy" else 1e-5
        project = text_project(
            scratch, name, scale, chats(1), train__optimizer=name, train__learning_rate=rate, **settings
        )
        run = TimedRun(project, "--stop-after", STEPS)
        ours = statistics.median(event["seconds"]["update"] for event in run.all("inspection")[1:])
        values = list(peer_model(project.model, torch.float32).parameters())
        optimizer = make(values)

        def give_gradients(values=values):
            for own in values:
                own.grad = own.detach().clone()

        def update(values=values, optimizer=optimizer):
            torch.nn.utils.clip_grad_norm_(values, 0.01)
            optimizer.step()
            optimizer.zero_grad()

        yield Timing(
            f"optimizer: {name}",
            parameters_of(scale),
            ours,
            median_seconds(update, give_gradients),
            peer_name,
        )
        if name == "adamw":
            yield from saving(project, run, scale)
        shutil.rmtree(project.output)


def saving(project, run, scale):
    """Either side writes and flushes the fp32 weights, AdamW's state, and a model for other programs."""
    model, state = peer_model(project.model, torch.float32), project.folder / "peer.pt"
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for own in model.parameters():
        own.grad = torch.randn_like(own)
    optimizer.step()

    def save():
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, state)
        halves = {name: tensor.half() for name, tensor in model.named_parameters()}
        model.save_pretrained(project.folder / "peer", state_dict=halves)
        os.sync()

    def resume():
        stored, again = torch.load(state), peer_model(project.model, torch.float32)
        again.load_state_dict(stored["model"])
        torch.optim.AdamW(again.parameters(), fused=True).load_state_dict(stored["optimizer"])

    size = parameters_of(scale)
    yield Timing("a checkpoint", size, run.between("step", "checkpoint"), seconds_of(save, 1), "PyTorch")
    ours = min(TimedRun(project, "--resume", "--stop-after", STEPS).all("started")[0]["at"] for _ in range(2))
    yield Timing("resuming", size, ours, min(seconds_in_new_memory(resume) for _ in range(2)), "PyTorch")
    state.unlink()


def adapters(scratch, scale):
    """A whole step on about 330 tokens."""
    common = {"r": 16, "target_modules": LINEAR_LAYERS}
    configs = {
        "lora": peft.LoraConfig(**common),
        "dora": peft.LoraConfig(**common, use_dora=True),
        "lokr": peft.LoKrConfig(**common),
        "loha": peft.LoHaConfig(**common),
    }
    for kind, config in configs.items():
        settings = {
            "adapter__kind": kind,
            "train__steps": STEPS,
            "precision__base": OUR_BASE,
            "train__learning_rate": 1e-4,
        }
        project = text_project(scratch, kind, scale, [{"text": sentence(1, 130)}], **settings)
        run = TimedRun(project)
        ids = torch.randint(900, (1, run.all("step")[0]["tokens"]))
        model = peft.get_peft_model(peer_model(project.model), config, autocast_adapter_dtype=False).train()
        optimizer = torch.optim.AdamW(
            [own for own in model.parameters() if own.requires_grad], 1e-4, fused=True
        )

        def step(model=model, optimizer=optimizer, ids=ids):
            model(ids, labels=ids, use_cache=False).loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        yield Timing(
            f"adapter: {kind}", parameters_of(scale), run.step_seconds(), median_seconds(step), "PEFT"
        )


def validation(scratch, scale):
    folder = language_model(scratch, 1)
    settings = {"model": folder, "validation__share": 0.5, "precision__base": OUR_BASE}
    project = text_project(scratch, "validated", scale, chats(40 * scale), **settings)
    ours = TimedRun(project, "--stop-after", 0).between("started", "validation")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = [
        tokenizer(text["text"], return_tensors="pt").input_ids
        for text in project.check()["texts"]
        if text["held_out"]
    ]
    model = peft.get_peft_model(
        peer_model(folder), peft.LoraConfig(r=16, target_modules=LINEAR_LAYERS)
    ).eval()
    with torch.inference_mode():
        peer = seconds_of(lambda: [model(ids, labels=ids, use_cache=False).loss for ids in texts])
    yield Timing("validation", f"{len(texts)} chats", ours, peer, "PEFT")
