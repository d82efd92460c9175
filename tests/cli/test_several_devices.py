"""Several CPU processes train one run: its arithmetic, its checkpoints, and what ends it."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_identical, relative_error
from tests.support.programs import (
    BIN,
    Project,
    draw_pictures,
    events_of,
    eventually,
    halftune,
    metadata_of,
    refusal,
    wait_for,
    warnings_of,
)
from tests.support.tiny_language_models import TextProject, write_records

TWO = ("--processes", 2)
ENDLESS = {"train__steps": 100_000, "checkpoint__every": 2}
WHOLE_CONTROLNET = pytest.param("controlnet", marks=pytest.mark.full)


@pytest.fixture
def project_of(tiny, tiny_text, tmp_path):
    """Two examples a step for a LoRA, and 16 for the ControlNet: one epoch, of two processes."""

    def make(kind, side=32, **settings):
        if kind == "text":
            return TextProject(tmp_path / kind, tiny_text("smollm").folder, **settings)
        pictures = tmp_path / "pictures"
        draw_pictures(pictures, [(side, side, f"thing {n % 2}") for n in range(2 if kind == "image" else 16)])
        settings |= {"train__resolution": side}
        if kind == "image":
            return Project(tmp_path / kind, tiny("sd1").file, pictures, **settings)
        settings |= {"task": "controlnet", "train__accumulation": 8, "train__clip_norm": 1.0}
        # A louder last layer gives gradients that a limit of 1 does clip.
        weights = load_file(tiny("sdxl").file)
        weights["model.diffusion_model.out.2.weight"] *= 5
        save_file(weights, tmp_path / "model.safetensors", metadata_of(tiny("sdxl").file))
        return Project(tmp_path / kind, tmp_path / "model.safetensors", pictures, **settings)

    return make


def start(project, *flags, env=None, launcher=(), **settings):
    command = [*launcher, BIN / "halftune", *project.arguments("train", "--json", *flags, **settings)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, env=os.environ | (env or {}), **pipes)


def finish(process):
    """Its stderr closes only once every process that shares it has ended."""
    rest = process.stdout.read()
    errors = process.stderr.read()
    return process.wait(), [json.loads(line) for line in rest.splitlines()], errors


def children_of(process):
    return [int(pid) for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def listening_addresses(pid):
    own = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir() if path.is_socket()}
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


LOOPBACK = {"0100007F"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launcher_variables(rank, port):
    return {"RANK": str(rank), "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}


def figures(events, *names):
    return [[step[name] for name in names] for step in events_of("step", events)]


def as_one(tensors):
    return torch.cat([tensors[name].flatten().double() for name in sorted(tensors)])


def checkpoint_of(project, step, name="test"):
    return load_file(project.checkpoint(step, name))


def with_noise_for_small_tensors(export):
    """They began at zero: up matrices, and a ControlNet's exits."""
    path = next(export.glob("*.safetensors")) if export.is_dir() else export
    tensors, generator = load_file(path), torch.Generator().manual_seed(0)
    for tensor in tensors.values():
        if tensor.abs().max() < 0.01:
            tensor += 0.05 * torch.randn(tensor.shape, generator=generator)
    save_file(tensors, path, metadata_of(path))
    return export


@pytest.mark.parametrize("kind", ["image", "text", "controlnet"])
def test_two_processes_at_batch_1_match_one_at_batch_2(project_of, kind):
    # At 32 px the middle block has one pixel, and the gradients of its queries are only rounding.
    project = project_of(kind, 64, precision__base="fp32", train__steps=4, train__ema_decay=0.9)
    few = {"train__accumulation": 1}
    one = project.train(train__batch_size=2, output__name="one", **few)
    two = project.train(*TWO, **few)
    assert [events_of("started", run)[0]["processes"] for run in (one, two)] == [1, 2]
    errors = {
        name: relative_error(torch.tensor(figures(two, name)), torch.tensor(figures(one, name)))
        for name in ("loss", "gradient_norm")
    }
    for section in ("trainable/", "optimizer/", "ema/"):
        ours, expected = project.stored(4, section), project.stored(4, section, "one")
        assert {name: ours[name].shape for name in ours} == {name: expected[name].shape for name in expected}
        errors[section] = relative_error(as_one(ours), as_one(expected))
    print(errors)
    assert max(errors.values()) <= 1e-5

    # Adam magnifies the rounding of the smallest gradients, so each weight alone is compared from a start
    # that has no zeros, and at the usual rate.
    start = {
        "adapter__init_from": with_noise_for_small_tensors(Path(one[-1]["export"])),
        "train__learning_rate": 1e-4,
        **few,
    }
    project.train(train__batch_size=2, output__name="one-more", **start)
    project.train(*TWO, output__name="two-more", **start)
    ours, expected = (checkpoint_of(project, 4, name) for name in ("two-more", "one-more"))
    each = {
        name: relative_error(ours[name], expected[name])
        for name in expected
        if not name.startswith("optimizer/")
    }
    print(max(each.values()))
    assert {name: error for name, error in each.items() if not error <= 1e-5} == {}


@pytest.mark.parametrize("kind", ["image", "text", WHOLE_CONTROLNET])
def test_bf16_with_clipping_goes_through_a_kill(project_of, kind):
    project = project_of(kind, precision__base="bf16", train__steps=3, checkpoint__every=1)
    # The ControlNet keeps its limit of 1.
    limit = 1.0 if kind == "controlnet" else 0.01
    settings = {"train__clip_norm": limit, "train__schedule": "constant"}
    straight = project.train(*TWO, output__name="straight", **settings)
    assert max(figures(straight, "gradient_norm"))[0] > limit
    assert not any(step["skipped"] for step in events_of("step", straight))

    process = start(project, *TWO, train__steps=100_000, **settings)
    wait_for(process, "checkpoint", 1)
    (follower,) = children_of(process)
    os.kill(follower, signal.SIGKILL)
    status, events, errors = finish(process)
    assert (status, events[-1]["status"]) == (1, "failed")
    assert "The process of rank 1 was killed" in errors and errors.count("error:") == 1
    assert not list(project.output.rglob("*partial*"))

    # It may have got further before the kill landed.
    for later in sorted(project.checkpoint(1).parent.glob("test-*"))[2:]:
        later.unlink()
    assert "damaged" not in warnings_of(project.train(*TWO, "--resume", **settings))
    assert_identical(checkpoint_of(project, 3), checkpoint_of(project, 3, "straight"))


@pytest.mark.parametrize("kind", ["image", WHOLE_CONTROLNET])
def test_gradients_that_overflow_in_one_process_skip_the_step_in_both(project_of, tmp_path, kind):
    """All images but one are masked out, so only the process that draws that one has any gradient."""
    masks = tmp_path / "masks"
    project = project_of(kind, dataset__masks=masks, train__steps=4, precision__growth_interval=1)
    masks.mkdir()
    for picture in project.data.glob("*.png"):
        Image.new("L", (32, 32), 255 if picture.stem == "0" else 0).save(masks / picture.name)
    together = {"train__accumulation": 2 if kind == "image" else 16}

    def train(scale, stop, *flags, **settings):
        return project.train(
            "--resume", "--stop-after", stop, *flags, precision__initial_scale=scale, **settings
        )

    phases = [(1024, 1), (2**40, 3), (1024, 4)]
    two = [event for phase in phases for event in train(*phase, *TWO)]
    one = [event for phase in phases for event in train(*phase, output__name="one", **together)]
    assert figures(two, "skipped", "scale") == [[False, 2048], [True, 2**39], [True, 2**38], [False, 2048]]
    assert figures(two, "loss", "gradient_norm") == figures(one, "loss", "gradient_norm")
    assert_identical(checkpoint_of(project, 4), checkpoint_of(project, 4, "one"))


def test_a_text_that_overflows_in_one_process_is_skipped_and_rescued_in_both(tiny_text, tmp_path):
    from transformers import AutoTokenizer

    model = shutil.copytree(tiny_text("mistral").folder, tmp_path / "model")
    texts = ["the cat sat on the mat", "the cat sat on the mat ###"]
    plain, loud = (set(AutoTokenizer.from_pretrained(model).encode(text)) for text in texts)
    weights = load_file(model / "model.safetensors")
    weights["model.embed_tokens.weight"][list(loud - plain)] = 1e5
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    data = write_records(tmp_path / "texts.jsonl", ({"text": text} for text in texts))
    project = TextProject(tmp_path / "project", model, data, train__steps=6, precision__initial_scale=256)

    two = project.train(*TWO)
    one = project.train(train__accumulation=2, output__name="one")
    assert [skipped for (skipped,) in figures(two, "skipped")] == [True] * 3 + [False] * 6
    assert len(events_of("rescue", two)) == 1 and events_of("rescue", two) == events_of("rescue", one)
    assert_identical(checkpoint_of(project, 6), checkpoint_of(project, 6, "one"))


@pytest.mark.parametrize(
    "optimizer, counts",
    [("adamw", (2, 1, 3)), ("adamw8bit", (1, 2)), ("adafactor", (2, 3)), ("prodigy", (2, 3, 1))],
    ids=str,
)
def test_a_run_resumes_with_any_number_of_processes(text_project, optimizer, counts):
    """A step of two batches adds up alike however it is shared, so only Prodigy's sums may differ."""
    settings = {
        "train__optimizer": optimizer,
        "train__learning_rate": 1 if optimizer == "prodigy" else 1e-3,
        "train__prodigy_coefficient": 10,
        "train__schedule": "constant",
        "adapter__rank": 64,
        "train__steps": 3 * len(counts),
    }
    straight = text_project.train(output__name="straight", train__accumulation=counts[0], **settings)
    events = []
    for index, count in enumerate(counts):
        events += text_project.train(
            "--resume", "--processes", count, "--stop-after", 3 * index + 3, **settings
        )
    assert f"processes was {counts[0]} and is now {counts[1]}" in warnings_of(events)
    assert "can be sure of a batch" in warnings_of(events)
    assert figures(events, "tokens") == figures(straight, "tokens")
    ours, expected = (checkpoint_of(text_project, 3 * len(counts), name) for name in ("test", "straight"))
    if optimizer == "prodigy":
        assert ours.keys() == expected.keys() and ours["optimizer/distance"] > 2e-6
        assert max(relative_error(ours[name], expected[name]) for name in expected) <= 1e-5
    else:
        assert_identical(ours, expected)


@pytest.mark.full
def test_a_large_set_travels_in_several_pieces(project_of):
    project = project_of("image", adapter__rank=1024, train__steps=2)
    project.train(*TWO)
    project.train(output__name="one", train__accumulation=2)
    assert sum(tensor.nbytes for tensor in project.stored(2).values()) > 32 << 20
    assert_identical(checkpoint_of(project, 2), checkpoint_of(project, 2, "one"))


def test_a_process_may_own_nothing_to_update(project_of):
    project = project_of("image", task="embedding", dataset__trigger="zork thing", train__steps=3)
    settings = {"train__optimizer": "prodigy", "train__learning_rate": 1}
    project.train(*TWO, **settings)
    project.train(output__name="one", train__accumulation=2, **settings)
    assert len(project.stored(3)) == 1
    assert_identical(checkpoint_of(project, 3), checkpoint_of(project, 3, "one"))


def test_each_process_holds_half_of_the_optimizer_and_of_the_cores(text_project, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    one, two = (
        text_project.train("--processes", count, output__name=f"of{count}", train__steps=1)
        for count in (1, 2)
    )
    state = sum(tensor.nbytes for tensor in text_project.stored(1, "optimizer/", "of2").values())
    (held_by_one,), (held_by_two,) = (figures(run, "memory") for run in (one, two))
    assert held_by_one[0]["allocated"] - held_by_two[0]["allocated"] == pytest.approx(state / 2, rel=0.1)
    threads = [events_of("started", run)[0]["threads"] for run in (one, two)]
    assert threads[1] == max(threads[0] // 2, 1)


@pytest.mark.parametrize("to_first", [True, False])
def test_a_local_run_listens_on_loopback_and_a_signal_to_any_process_saves_all(text_project, to_first):
    process = start(text_project, "--processes", 3, train__steps=100_000)
    wait_for(process, "step", 2)
    followers = children_of(process)
    assert [listening_addresses(pid) for pid in (process.pid, *followers)] == [LOOPBACK] * 3
    process.send_signal(signal.SIGUSR2)
    wait_for(process, "preview", 2)
    os.kill(process.pid if to_first else followers[-1], signal.SIGINT)
    status, events, errors = finish(process)
    assert (status, events[-1]["status"]) == (0, "stopped") and "error" not in errors
    assert len(events_of("finished", events)) == 1 and not any(map(is_running, followers))
    assert len(text_project.stored(events[-1]["step"], "optimizer/")) == 2 * len(
        text_project.stored(events[-1]["step"])
    )
    runs = json.loads(halftune("runs", "list", "--json").stdout)["runs"]
    assert json.dumps(runs).count(str(text_project.file)) == 1


def test_when_the_first_dies_the_others_say_so_and_end(text_project):
    process = start(text_project, "--processes", 3, **ENDLESS)
    wait_for(process, "checkpoint", 2)
    followers = children_of(process)
    process.kill()
    assert process.stderr.read().count("The first process of this run has died") == 1
    process.wait()
    eventually(lambda: not any(map(is_running, followers)))
    events = text_project.train("--resume", "--stop-after", 0, **ENDLESS)
    assert events_of("started", events)[0]["step"] >= 2 and "damaged" not in warnings_of(events)


def test_a_process_that_dies_before_the_meeting_ends_the_run(text_project):
    process = start(text_project, *TWO, **ENDLESS)
    eventually(lambda: children_of(process))
    os.kill(children_of(process)[0], signal.SIGKILL)
    status, _, errors = finish(process)
    assert status == 1 and "rank 1 was killed" in errors


def test_a_model_cut_short_under_the_run_is_reported_once_after_a_save(tiny_text, tmp_path):
    model = shutil.copytree(tiny_text("smollm").folder, tmp_path / "model")
    project = TextProject(tmp_path / "project", model, train__steps=100_000)
    process = start(project, *TWO)
    wait_for(process, "step", 2)
    os.truncate(model / "model.safetensors", 100)
    status, events, errors = finish(process)
    assert status == 2 and errors.count("error:") == 1 and "model.safetensors" in errors
    assert project.stored(events[-1]["step"], "optimizer/")


def test_a_rerun_in_one_process_keeps_the_size_of_a_step(text_project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    text_project.train(*TWO, "--stop-after", 1, train__steps=2)
    text_project.train("--resume", train__steps=2)
    assert "1 (2 at the start)" in halftune("runs", "show", 1).stdout
    shown = json.loads(halftune("runs", "show", 1, "--json").stdout)
    assert (shown["processes"], shown["first_processes"]) == (1, 2)
    halftune("runs", "rerun", 1)
    assert_identical(checkpoint_of(text_project, 2), checkpoint_of(text_project, 2, "test-v2"))


def test_torchrun_starts_the_same_run(text_project):
    text_project.train(*TWO, output__name="own")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node=2"]
    place = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    status, events, errors = finish(start(text_project, launcher=torchrun + place))
    assert status == 0, errors
    assert [event["processes"] for event in events_of("started", events)] == [2]
    assert_identical(checkpoint_of(text_project, 9), checkpoint_of(text_project, 9, "own"))


@pytest.mark.parametrize("victim", [0, 1])
def test_with_only_the_variables_a_death_still_ends_the_other(text_project, victim):
    port = free_port()
    processes = [start(text_project, env=launcher_variables(rank, port), **ENDLESS) for rank in (0, 1)]
    wait_for(processes[0], "checkpoint", 2)
    assert [listening_addresses(process.pid) for process in processes] == [LOOPBACK] * 2
    processes[victim].kill()
    status, events, errors = finish(processes[1 - victim])
    processes[victim].wait()
    assert status == 1 and "has died or cannot be reached" in errors and "frame #" not in errors
    assert bool(events) == (victim == 1)


def test_processes_with_other_settings_are_refused(text_project):
    port = free_port()
    processes = [start(text_project, env=launcher_variables(rank, port), train__seed=rank) for rank in (0, 1)]
    (status, _, errors), second = map(finish, processes)
    assert status == 2 and "Rank 1: This process differs from the first in train.seed" in errors
    assert second[:2] == (2, []) and "error" not in second[2]


def test_bad_input_is_refused_once(text_project):
    def refused(*flags, **variables):
        return halftune(*text_project.arguments("train", *flags), status=2, env=os.environ | variables).stderr

    assert "--processes" in refused("--processes", 0)
    assert "RANK: must be a number from 0 to 1" in refused(WORLD_SIZE="2", RANK="2")
    assert "MASTER_ADDR" in refused(WORLD_SIZE="2", RANK="0", MASTER_PORT="1234")
    assert "WORLD_SIZE to 2" in refused("--processes", 3, WORLD_SIZE="2")
    errors = refusal(*text_project.arguments("train", *TWO, model__path="absent"))
    assert errors.count("error:") == 1 and "absent" in errors and "Rank" not in errors
