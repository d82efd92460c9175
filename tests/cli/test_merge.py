import resource
import signal
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.full_size.real_names import checkpoint_shapes, kohya_lora_shapes
from tests.support.compare import assert_identical, relative_error
from tests.support.programs import BIN, ROOT, eventually, halftune, refusal
from tests.support.random_files import write_checkpoint

MODEL = ROOT / "resources" / "demo" / "base.safetensors"
WEIGHT = "model.diffusion_model.middle_block.0.in_layers.2.weight"
MODULE = "lora_unet_mid_block_resnets_0_conv1"


def write_lora(path, size=0.1, seed=0):
    """In kohya's format, of one convolution. Returns its update."""
    generator, shape = torch.Generator().manual_seed(seed), load_file(MODEL)[WEIGHT].shape
    down = torch.randn(2, *shape[1:], generator=generator)
    up = size * torch.randn(shape[0], 2, 1, 1, generator=generator)
    parts = {"lora_down.weight": down, "lora_up.weight": up, "alpha": torch.tensor(1.0)}
    save_file({f"{MODULE}.{name}": tensor for name, tensor in parts.items()}, path)
    return (0.5 * up.flatten(1).double() @ down.flatten(1).double()).view(shape)


@pytest.fixture
def merge(tmp_path):
    write_lora(tmp_path / "lora.safetensors")
    return ["merge", "--model", MODEL, "--adapter", tmp_path / "lora.safetensors"]


def test_updates_are_summed_before_they_are_rounded_and_the_rest_is_untouched(tmp_path):
    paths = [tmp_path / f"{index}.safetensors" for index in range(3)]
    updates = [write_lora(path, 1e-3, seed) for seed, path in enumerate(paths)]
    adapters = ["--adapter", paths[0], "--adapter", paths[1], "--strength=-2", "--adapter", paths[2]]
    halftune("merge", "--model", MODEL, *adapters, "--out", tmp_path / "out.safetensors")
    base, merged = load_file(MODEL), load_file(tmp_path / "out.safetensors")
    weight = base.pop(WEIGHT)
    assert weight.dtype == merged[WEIGHT].dtype == torch.float16
    once = (weight + (updates[0] - 2 * updates[1] + updates[2])).half()
    in_turn = (((weight + updates[0]).half() - 2 * updates[1]).half() + updates[2]).half()
    # fp32 and fp64 sums round apart only on a tie.
    assert (merged[WEIGHT] != once).float().mean() < 0.002 and (in_turn != once).float().mean() > 0.1
    assert_identical({name: merged[name] for name in base}, base)


def test_a_strength_belongs_to_the_adapter_before_it_or_to_the_only_one(merge, tmp_path):
    outs = [tmp_path / f"{name}.safetensors" for name in ("before", "after")]
    halftune(merge[0], "--strength", 0.5, *merge[1:], "--out", outs[0])
    halftune(*merge, "--strength", 0.25, *merge[3:], "--strength", 0.25, "--out", outs[1])
    assert_identical(*map(load_file, outs))
    out = ["--out", tmp_path / "other"]
    assert "before it" in refusal(merge[0], "--strength", 0.5, *merge[1:], *merge[3:], *out)
    assert "before it" in refusal(*merge, *merge[3:], "--strength", 1, "--strength", 2, *out)
    assert "finite" in refusal(*merge, "--strength", "nan", *out)


def test_an_update_that_is_rounded_away_is_warned_of(merge, tmp_path):
    def warns(name, *flags):
        return "rounded away" in halftune(*merge, *flags, "--out", tmp_path / f"{name}.safetensors").stderr

    assert not warns("strong", "--dtype", "bf16")
    assert warns("weak", "--strength", 1e-4, "--dtype", "bf16")
    assert not warns("wide", "--strength", 1e-4, "--dtype", "fp32")


def test_a_weak_update_is_kept_by_default(merge, tmp_path):
    update, out = 1e-3 * write_lora(merge[-1]), tmp_path / "out.safetensors"
    assert "written in fp32" in halftune(*merge, "--strength", 1e-3, "--out", out).stderr
    assert relative_error(load_file(out)[WEIGHT] - load_file(MODEL)[WEIGHT], update) < 1e-4


def test_the_vae_is_never_narrowed_and_can_be_replaced(merge, tmp_path):
    vae = {name: value.float() * 1.0001 for name, value in load_file(MODEL).items() if "first_stage" in name}
    save_file(vae, tmp_path / "vae.safetensors")
    flags = ["--vae", tmp_path / "vae.safetensors", "--dtype", "bf16"]
    halftune(*merge, *flags, "--out", tmp_path / "out.safetensors")
    merged = load_file(tmp_path / "out.safetensors")
    assert_identical({name: merged.pop(name) for name in vae}, vae)
    weights = [tensor for name, tensor in merged.items() if name.endswith(("weight", "bias"))]
    assert {tensor.dtype for tensor in weights} == {torch.bfloat16}


def test_nothing_is_written_over_and_bad_input_leaves_nothing(merge, tmp_path):
    lora, out = merge[-1], tmp_path / "out"
    (tmp_path / "link.safetensors").symlink_to(tmp_path / "nowhere")
    for taken in (MODEL, lora, tmp_path, tmp_path / "link.safetensors"):
        assert "already exists" in refusal(*merge, "--out", taken)
    assert "must end in .safetensors" in refusal(*merge, "--out", out / "model.ckpt")
    assert "not a LoRA" in refusal(*merge, "--adapter", MODEL, "--out", out / "model")
    wider = {f"{MODULE}.lora_down.weight": [2, 1280, 3, 3], f"{MODULE}.lora_up.weight": [1280, 2, 1, 1]}
    other = write_checkpoint(tmp_path / "other.safetensors", wider)
    assert "this model's family" in refusal(*merge, "--adapter", other, "--out", out / "model")
    for name in ("model", "model.safetensors"):
        message = halftune(*merge, "--strength", 1e9, "--out", out / name, status=1).stderr
        assert "is not finite in fp16" in message and "--dtype" in message and str(out / name) in message
    assert list(out.iterdir()) == []


@pytest.mark.parametrize("name", ["model", "model.safetensors"])
def test_a_disk_that_fills_leaves_nothing(merge, tmp_path, name):
    def fill_at_a_megabyte():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    result = halftune(*merge, "--out", tmp_path / "out" / name, status=1, preexec_fn=fill_at_a_megabyte)
    assert "cannot be written" in result.stderr and list((tmp_path / "out").iterdir()) == []


def test_an_interrupted_merge_leaves_nothing(tmp_path):
    model = write_checkpoint(tmp_path / "model.safetensors", checkpoint_shapes("sd1"), hollow=True)
    lora = write_checkpoint(tmp_path / "lora.safetensors", kohya_lora_shapes("sd1", 1), hollow=True)
    out = tmp_path / "out"
    out.mkdir()
    command = [BIN / "halftune", "merge", "--model", model, "--adapter", lora, "--out", out / "merged"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: any(out.iterdir()))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1 and list(out.iterdir()) == []
