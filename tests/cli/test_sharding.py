"""Several CPU processes hold a share each of one model."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.cli.test_several_devices import as_one, checkpoint_of, children_of, figures, finish, start
from tests.families.table import FAMILIES
from tests.support.compare import assert_identical, relative_error
from tests.support.memory import assert_near
from tests.support.programs import events_of, halftune, refusal, wait_for, warnings_of
from tests.support.tiny_language_models import STORY, TextProject, write_records

SHARDED = {"train__shard": "on"}
CLIPPED_BF16 = {"precision__base": "bf16", "train__clip_norm": 0.01, "train__schedule": "constant"}
CLIPPED_BF16 |= {"train__steps": 4, "checkpoint__every": 1}


def in_group(count):
    return "--processes", count


def errors_of(project, step, events, alone, name="test"):
    """`alone` are the events of the run named "one". Only those up to that step count."""
    errors = {
        kind: relative_error(*(torch.tensor(figures(run, kind)[:step]) for run in (events, alone)))
        for kind in ("loss", "gradient_norm")
    }
    for section in ("trainable/", "optimizer/", "ema/"):
        ours, expected = project.stored(step, section, name), project.stored(step, section, "one")
        assert {key: ours[key].shape for key in ours} == {key: expected[key].shape for key in expected}
        if expected:
            errors[section] = relative_error(as_one(ours), as_one(expected))
    print(step, name, errors)
    return errors


def assert_matches(project, step, events, alone):
    assert max(errors_of(project, step, events, alone).values()) <= 1e-5


def assert_matches_in_bf16(project, events, count, settings):
    """Processes add in another order. In step 1 that is all; later, a last bit may tip a rounding to bf16. So
    the last step must be nearer to one process's than that is to fp32."""
    assert min(figures(events, "gradient_norm"))[0] > settings["train__clip_norm"]
    alone = project.train(output__name="one", train__accumulation=count, **settings)
    assert_matches(project, 1, events, alone)
    wide = project.train(
        output__name="wide", train__accumulation=count, **settings | {"precision__base": "fp32"}
    )
    ours, of_bf16 = errors_of(project, 4, events, alone), errors_of(project, 4, wide, alone, "wide")
    assert [kind for kind in ours if ours[kind] > of_bf16[kind]] == []
    return alone


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("task", ["lora", "full"])
def test_in_bf16_and_clipped_at_every_step_they_match_one_process(text_project, task, count):
    settings = CLIPPED_BF16 | {"task": task, "train__ema_decay": 0.9}
    events = text_project.train(*in_group(count), **SHARDED, **settings)
    assert "holds a share of every block" in events_of("started", events)[0]["memory_plan"]
    alone = assert_matches_in_bf16(text_project, events, count, settings)
    ours, expected = (events_of("inspection", run)[0] for run in (events, alone))
    for name in ("gradient", "update"):
        assert relative_error(torch.tensor(ours[name]), torch.tensor(expected[name])) <= 1e-5


QUICK = {("sd1", "full"), ("klein_4b", "nf4"), ("qwen3_5", "full"), ("gemma4", "int8")}


@pytest.mark.parametrize(
    ("family", "way"),
    [
        pytest.param(
            row, way, id=f"{row.name}-{way}", marks=() if (row.name, way) in QUICK else pytest.mark.full
        )
        for row in FAMILIES
        for way in ("int8", "nf4", "full")
    ],
)
def test_every_family_is_sharded_with_previews(family, way, request, tmp_path):
    project = family.project(family.model(request), tmp_path)
    settings = {"task": "full", "precision__base": "fp32"} if way == "full" else {"precision__base": way}
    settings |= {"train__steps": 2, "preview__every": 2, "precision__initial_scale": 1, "train__clip_norm": 0}
    settings |= {"train__recompute": "on" if way == "nf4" else "off"}
    alone = project.train(output__name="one", train__accumulation=2, **settings)
    events = project.train(*in_group(2), **SHARDED, **settings)
    assert_identical(checkpoint_of(project, 2), checkpoint_of(project, 2, "one"))
    ours, expected = (
        [Path(one["path"]).read_bytes() for one in events_of("preview", run)] for run in (events, alone)
    )
    assert ours == expected != []


def test_processes_with_fewer_batches_or_none_serve_the_others(text_project):
    """A step of four batches is shared as 2, 1, 1, and one of two as 1, 1, 0. Only the first validates."""
    settings = {"task": "full", "precision__base": "fp32", "train__recompute": "on", "train__steps": 4}
    settings |= {"validation__share": 0.3, "validation__every": 1}
    for batches in (4, 2):
        shutil.rmtree(text_project.output, ignore_errors=True)
        alone = text_project.train(output__name="one", train__accumulation=batches, **settings)
        settings_now = settings | SHARDED | {"train__accumulation": batches}
        events = text_project.train("--stop-after", 1, **settings_now)
        assert "no effect on one process" in warnings_of(events)
        events += text_project.train("--resume", *in_group(3), **settings_now)
        assert_matches(text_project, 4, events, alone)
        ours, expected = ([one["loss"] for one in events_of("validation", run)] for run in (events, alone))
        assert ours == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "optimizer",
    [
        "adamw",
        *(pytest.param(name, marks=pytest.mark.full) for name in ("adamw8bit", "adafactor")),
        "prodigy",
    ],
)
def test_a_full_fine_tune_resumes_with_any_number_of_processes(text_project, optimizer):
    settings = {"task": "full", "precision__base": "fp32", "train__optimizer": optimizer, "train__steps": 6}
    settings |= {"train__learning_rate": 1 if optimizer == "prodigy" else 1e-3, "train__ema_decay": 0.5}
    settings |= {"train__clip_norm": 0}
    alone = text_project.train(output__name="one", train__accumulation=2, **settings)
    events = []
    for count, stop in (2, 2), (1, 4), (3, 6):
        events += text_project.train(
            "--resume", *in_group(count), "--stop-after", stop, **SHARDED, **settings
        )
    assert_matches(text_project, 6, events, alone)
    ours, expected = (load_file(text_project.output / name / "model.safetensors") for name in ("test", "one"))
    assert relative_error(as_one(ours), as_one(expected)) <= 1e-5


@pytest.mark.parametrize(
    ("task", "loud"),
    [("lora", "embed_tokens"), ("lora", "layers.1.mlp.up_proj"), ("full", "layers.1.mlp.up_proj")],
)
def test_skipped_steps_and_a_rescue_are_those_of_one_process(tiny_text, tmp_path, task, loud):
    """A frozen matrix that is too large for fp16 makes every process load its share anew in mid-search."""
    model = shutil.copytree(tiny_text("smollm").folder, tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    weights[f"model.{loud}.weight"][:, 0] = 1e5
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    project = TextProject(tmp_path / "project", model, task=task, train__steps=5, train__clip_norm=0)
    alone = project.train(output__name="one", train__accumulation=2, precision__initial_scale=1)
    events = project.train(*in_group(2), precision__initial_scale=1, **SHARDED)
    assert events_of("rescue", events) == events_of("rescue", alone) != []
    assert figures(events, "skipped", "scale") == figures(alone, "skipped", "scale")
    assert_identical(checkpoint_of(project, 5), checkpoint_of(project, 5, "one"))


def test_preferences_are_scored_by_each_process_at_its_own_pace(tiny_text, tmp_path):
    pairs = [{"prompt": f"Say {n}.", "chosen": f" It is {n}.", "rejected": " No." * n} for n in range(1, 8)]
    data = write_records(tmp_path / "pairs.jsonl", pairs)
    settings = {"task": "dpo", "train__steps": 3, "validation__share": 0.3, "precision__base": "fp32"}
    project = TextProject(tmp_path, tiny_text("smollm").folder, data, **settings)
    events = project.train(*in_group(2), **SHARDED)
    assert_matches(project, 3, events, project.train(output__name="one", train__accumulation=2))


@pytest.mark.parametrize("task", ["lora", "full"])
def test_a_death_ends_the_others_and_the_last_checkpoint_is_whole(text_project, task):
    settings = CLIPPED_BF16 | SHARDED | {"task": task, "train__steps": 100_000}
    process = start(text_project, *in_group(3), **settings)
    wait_for(process, "checkpoint", 2)
    os.kill(children_of(process)[0], signal.SIGKILL)
    status, events, errors = finish(process)
    assert (status, events[-1]["status"]) == (1, "failed")
    assert "The process of rank 1 was killed" in errors and errors.count("error:") == 1
    assert not list(text_project.output.rglob("*partial*"))
    events = text_project.train("--resume", "--stop-after", 0, **settings)
    assert events_of("started", events)[0]["step"] >= 2 and "damaged" not in warnings_of(events)


@pytest.fixture(scope="module")
def wide_model(tiny_text, tmp_path_factory):
    """Twelve blocks of 15 MB in bf16, and little else."""
    folder = shutil.copytree(tiny_text("smollm").folder, tmp_path_factory.mktemp("wide") / "model")
    config = transformers.AutoConfig.from_pretrained(folder)
    config.update({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12})
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    blocks = [
        tensor for name, tensor in load_file(folder / "model.safetensors").items() if ".layers." in name
    ]
    return folder, sum(tensor.numel() for tensor in blocks)


@pytest.mark.parametrize(
    ("task", "bytes_each"), [("lora", 2), pytest.param("full", 16, marks=pytest.mark.full)]
)
def test_each_holds_its_share_and_two_blocks_and_auto_shards_only_if_it_must(
    wide_model, cold_starts, tmp_path, task, bytes_each
):
    """Of a full fine-tune, a share has the fp32 weights, their gradients and AdamW's two moments."""
    folder, values = wide_model
    data = write_records(tmp_path / "texts.jsonl", [{"text": STORY[:40]}])
    settings = {"task": task, "precision__base": "bf16", "train__steps": 3, "train__recompute": "on"}
    project = TextProject(tmp_path, folder, data, **settings)

    def forecast(count, **more):
        return json.loads(halftune(*project.arguments("check", "--json", *in_group(count), **more)).stdout)[
            "memory"
        ]

    def peak(*flags, **more):
        return events_of("step", project.train(*flags, "--stop-after", 2, **more))[-1]["memory"]["peak"]

    whole, shared = forecast(3), forecast(3, **SHARDED)
    assert not whole["sharded"] and shared["sharded"] and shared["peak"] < 0.9 * whole["peak"]
    limit = {"train__memory_limit_gib": (whole["peak"] + shared["peak"]) / 2**31}
    assert "would not fit" in forecast(3, **limit)["plan"]
    assert 'train.shard = "on"' in refusal(
        *project.arguments("train", *in_group(3), train__shard="off", **limit)
    )

    alone, sharded = peak(output__name="one"), peak(*in_group(3), **limit)
    print(
        f"{alone / 2**20:.0f} MiB alone, {sharded / 2**20:.0f} sharded, {shared['peak'] / 2**20:.0f} forecast"
    )
    # A block that trains is in fp32, and its gradients are there twice while they are sent.
    block = values / 12 * (2 if task == "lora" else 4)
    passing = block * (2 if task == "lora" else 4 + 1 / 3)
    transport = 16 << 20  # Gloo's code and threads
    assert sharded <= alone - 2 / 3 * bytes_each * values + passing + transport
    assert_near(forecast(1)["peak"] - shared["peak"], alone - sharded)


def test_it_cannot_be_forced_together_with_offloading(text_project):
    assert "both on" in refusal(*text_project.arguments("check", train__offload="on", **SHARDED))


@pytest.fixture
def two_hosts():
    """Network namespaces that a cable joins. Gives the command that enters each."""
    names = [f"halftune-{os.getpid()}-{side}" for side in range(2)]

    def ip(*words):
        return subprocess.run(["ip", *words], capture_output=True, check=False).returncode == 0

    try:
        if not shutil.which("ip") or not all(ip("netns", "add", name) for name in names):
            pytest.skip("network namespaces need iproute2, and the right to make them")
        ends = [("cable", "netns", name) for name in names]
        if not ip("link", "add", *ends[0], "type", "veth", "peer", "name", *ends[1]):
            pytest.skip("this kernel has no veth devices")
        for side, name in enumerate(names):
            assert ip("-n", name, "address", "add", f"10.77.0.{side + 1}/24", "dev", "cable")
            assert all(ip("-n", name, "link", "set", device, "up") for device in ("lo", "cable"))
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names if shutil.which("ip") else []:
            ip("netns", "delete", name)


@pytest.mark.full
@pytest.mark.parametrize("each", [(1, 1), (2, 1)], ids=str)
@pytest.mark.parametrize("task", ["lora", "full"])
def test_torchrun_spreads_it_over_two_hosts(text_project, two_hosts, task, each):
    settings = CLIPPED_BF16 | {"task": task}
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--no-python",
        "--nnodes=2",
        "--master-addr=10.77.0.1",
    ]
    hosts = [
        start(
            text_project,
            launcher=[*enter, *torchrun, f"--node-rank={node}", f"--nproc-per-node={each[node]}"],
            env={"GLOO_SOCKET_IFNAME": "cable"},
            **SHARDED,
            **settings,
        )
        for node, enter in enumerate(two_hosts)
    ]
    (status, events, errors), (other_status, _, other_errors) = map(finish, hosts)
    assert status == other_status == 0, errors + other_errors
    assert [event["processes"] for event in events_of("started", events)] == [sum(each)]
    assert_matches_in_bf16(text_project, events, sum(each), settings)
