"""merge --out FILE.gguf, and the Modelfile beside it."""

import re
import resource
import shutil
import signal
import subprocess

import gguf
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_close, relative_error
from tests.support.gguf_models import ollama_command, resized, tensors_of, values_of
from tests.support.programs import BIN, halftune, refusal
from tests.support.tiny_language_models import TextProject, write_records

QUESTION = [{"role": "user", "content": "Who are you?"}, {"role": "assistant", "content": "The cook."}]


@pytest.fixture
def merge(tiny_text):
    return ["merge", "--model", tiny_text("smollm").folder]


def test_the_file_is_q4_k_m_unless_another_type_is_named(tiny_text, tmp_path):
    model = resized(tiny_text("smollm"), tmp_path / "model", hidden_size=256, num_hidden_layers=1)
    gate = load_file(model.folder / "model.safetensors")["model.layers.0.mlp.gate_proj.weight"].float()
    # Each further bit halves the error.
    for flags, file_type, dtype, error in (
        ([], "MOSTLY_Q4_K_M", "Q4_K", 0.08),
        (["--dtype", "Q5_K_M"], "MOSTLY_Q5_K_M", "Q5_K", 0.04),
        (["--dtype", "q6_k"], "MOSTLY_Q6_K", "Q6_K", 0.02),
        (["--dtype", "q8_0"], "MOSTLY_Q8_0", "Q8_0", 0.006),
        (["--dtype", "bf16"], "MOSTLY_BF16", "BF16", 0.002),
        (["--dtype", "fp16"], "MOSTLY_F16", "F16", 0),
        (["--dtype", "fp32"], "ALL_F32", "F32", 0),
    ):
        out = tmp_path / f"{dtype}.gguf"
        assert halftune("merge", "--model", model.folder, "--out", out, *flags).stderr == ""
        assert gguf.GGUFReader(out).fields["general.file_type"].contents() == gguf.LlamaFileType[file_type]
        tensors = tensors_of(out)
        assert tensors["blk.0.ffn_gate.weight"].tensor_type.name == dtype
        assert tensors["blk.0.ffn_norm.weight"].tensor_type.name == "F32"
        assert relative_error(values_of(tensors["blk.0.ffn_gate.weight"]), gate) <= error


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["embed_tokens", "lm_head", "up_proj"]},
        {"target_modules": ["up_proj"], "use_dora": True, "modules_to_save": ["lm_head"]},
    ],
)
def test_tensors_of_several_slices_are_merged_as_peft_merges_them(tiny_text, tmp_path, options):
    sizes = {"vocab_size": 40_000, "intermediate_size": 40_000, "num_hidden_layers": 1}
    model = resized(tiny_text("llama3"), tmp_path / "model", torch.float32, **sizes)
    tuned = model.with_lora(**options)
    for parameter in tuned.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    tuned.save_pretrained(tmp_path / "adapter")
    out = tmp_path / "merged.gguf"
    halftune(
        "merge", "--model", model.folder, "--adapter", tmp_path / "adapter", "--out", out, "--dtype", "fp32"
    )
    ours, theirs = tensors_of(out), tuned.merge_and_unload().state_dict()
    names = {
        "token_embd": "model.embed_tokens",
        "output": "lm_head",
        "blk.0.ffn_up": "model.layers.0.mlp.up_proj",
    }
    assert_close(
        {name: values_of(ours[f"{name}.weight"]) for name in names},
        {name: theirs[f"{source}.weight"] for name, source in names.items()},
    )


def test_an_update_that_is_rounded_away_is_measured(tiny_text, tmp_path):
    model = resized(tiny_text("smollm"), tmp_path / "model", torch.bfloat16, hidden_size=256)
    model.with_lora(target_modules=["up_proj"]).save_pretrained(tmp_path / "adapter")

    def merged(dtype, strength):
        out = tmp_path / f"{dtype}-{strength}.gguf"
        flags = ["--adapter", tmp_path / "adapter", "--strength", strength, "--dtype", dtype]
        said = halftune("merge", "--model", model.folder, "--out", out, *flags).stderr
        return said, torch.cat([values_of(one) for name, one in tensors_of(out).items() if "ffn_up" in name])

    said, base = merged("fp32", 0)
    assert "Nothing was added" in said
    update = (merged("fp32", 0.01)[1] - base).flatten()
    said, rounded = merged("bf16", 0.01)
    kept = (rounded - base).flatten().dot(update) / update.dot(update)
    assert int(re.search(r"bf16 keeps (\d+)% of it", said)[1]) == pytest.approx(100 * kept, abs=1)
    # Coarser rounding, but it is unrelated to the update.
    assert merged("q4_k_m", 1)[0] == ""


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("it's $HOME/My Cook (v1.5).GGUF", "my-cook-v1.5"),
        ("-/日本.gguf", "model"),
        (f"{'a' * 90}.gguf", "a" * 80),
    ],
)
def test_the_command_survives_a_shell_and_names_a_model_as_ollama_allows(merge, tmp_path, path, name):
    out = tmp_path / path
    line = halftune(*merge, "--out", out).stdout.splitlines()[-1]
    script = 'ollama() { printf "%s\\n" "$@"; }; ' + line.removeprefix("To add it to Ollama: ")
    words = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    assert words == ["create", name, "-f", str(out.with_name("Modelfile"))]
    text = out.with_name("Modelfile").read_text()
    assert text.startswith(f"FROM ./{out.name}\n") and 'PARAMETER stop "<|im_end|>"\n' in text


def test_nothing_that_is_there_is_replaced(merge, tmp_path):
    def modelfile_of(name):
        return ollama_command(halftune(*merge, "--out", tmp_path / name))[-1]

    (tmp_path / "Modelfile").write_text("mine")
    (tmp_path / "two.Modelfile").symlink_to("nowhere")
    assert modelfile_of("one.gguf") == str(tmp_path / "one.Modelfile")
    assert modelfile_of("two.gguf") == str(tmp_path / "two-2.Modelfile")
    assert "already exists" in refusal(*merge, "--out", tmp_path / "one.gguf")
    (tmp_path / "one.gguf").unlink()
    assert modelfile_of("one.gguf") == str(tmp_path / "one.Modelfile")
    assert (tmp_path / "Modelfile").read_text() == "mine" and (tmp_path / "two.Modelfile").is_symlink()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "folder"], "--adapter is required"),
        (["--out", "folder", "--adapter", "a", "--dtype", "q8_0"], "--dtype q8_0 is only for"),
        (["--out", "folder", "--adapter", "a", "--system", "Hi"], "--system is only for"),
        (["--out", "a\nSYSTEM b.gguf"], "has a line break"),
    ],
)
def test_what_cannot_be_honoured_is_refused(merge, tmp_path, flags, message):
    flags[1] = tmp_path / flags[1]
    assert message in refusal(*merge, *flags) and list(tmp_path.iterdir()) == []


def test_the_one_system_message_of_a_run_reaches_the_modelfile_and_not_the_adapter(merge, tmp_path):
    system = 'Be a "cook".\nADAPTER {{ .Prompt }}'
    project = TextProject(tmp_path, merge[-1], train__steps=2, dataset__system=system)
    write_records(project.data, [{"messages": QUESTION}])
    project.train()
    assert not any(b"cook" in file.read_bytes() for file in (project.output / "test").iterdir())

    def merged(name, adapter, *flags):
        result = halftune(*merge, "--adapter", adapter, "--out", tmp_path / name / "a.gguf", *flags)
        return (tmp_path / name / "Modelfile").read_text(), result.stderr

    assert f'\nSYSTEM """{system}"""\n' in merged("own", project.output / "test")[0]
    assert "SYSTEM" not in merged("none", project.output / "test", "--system", "")[0]
    moved = shutil.copytree(project.output / "test", tmp_path / "elsewhere" / "test")
    text, said = merged("moved", moved)
    assert "SYSTEM" not in text and "with --system" in said
    assert '\nSYSTEM "Be brief."\n' in merged("given", moved, "--system", "Be brief.")[0]


def test_a_run_with_several_system_messages_gives_none(merge, tmp_path):
    project = TextProject(tmp_path, merge[-1], train__steps=2)
    chats = ([{"role": "system", "content": text}, *QUESTION] for text in ("Be brief.", "Be kind."))
    write_records(project.data, ({"messages": chat} for chat in chats))
    project.train()
    result = halftune(*merge, "--adapter", project.output / "test", "--out", tmp_path / "a.gguf")
    assert "SYSTEM" not in (tmp_path / "Modelfile").read_text() and "--system" not in result.stderr


def test_a_template_that_a_modelfile_cannot_express_is_named(tiny_text, tmp_path):
    model = tiny_text("smollm").copy_to(tmp_path / "model")
    numbered = (
        "{% for turn in messages %}{{ loop.index }} {{ turn.role }}: {{ turn.content }}<|im_end|>{% endfor %}"
    )
    (model.folder / "chat_template.jinja").write_text(numbered)
    said = halftune("merge", "--model", model.folder, "--out", tmp_path / "a.gguf").stderr
    assert (
        "cannot express this chat template" in said and "TEMPLATE" not in (tmp_path / "Modelfile").read_text()
    )


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        (float("nan"), "bf16", "is not finite"),
        (-7e4, "fp16", "beyond the range"),
        (1e9, "q8_0", "beyond the range"),
    ],
)
def test_a_value_that_does_not_fit_leaves_nothing(tiny_text, tmp_path, value, dtype, message):
    model = tiny_text("smollm").copy_to(tmp_path / "model").folder
    weights = load_file(model / "model.safetensors")
    weights["model.layers.2.mlp.up_proj.weight"][5, 7] = value
    save_file(weights, model / "model.safetensors")
    said = halftune(
        "merge", "--model", model, "--out", tmp_path / "out/a.gguf", "--dtype", dtype, status=1
    ).stderr
    assert "blk.2.ffn_up.weight" in said and message in said and list((tmp_path / "out").iterdir()) == []


def test_a_disk_that_fills_leaves_nothing(merge, tmp_path):
    def fill_soon():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    result = halftune(*merge, "--out", tmp_path / "a.gguf", status=1, preexec_fn=fill_soon)
    assert "cannot be written" in result.stderr and "ollama" not in result.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("event", ["interrupt", "another file"])
def test_a_merge_that_cannot_go_on_leaves_nothing_of_its_own(tiny_text, tmp_path, event):
    model = resized(tiny_text("smollm"), tmp_path / "model", hollow=True, intermediate_size=1 << 19)
    out = tmp_path / "out"
    out.mkdir()
    command = [BIN / "halftune", "merge", "--model", model.folder, "--out", out / "a.gguf"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        assert re.match(r"writing MiB \[\.+\] 0/\d+", process.stdout.readline())
        process.send_signal(signal.SIGINT) if event == "interrupt" else (out / "a.gguf").write_text("mine")
    left = {file.name: file.read_bytes()[:8] for file in out.iterdir()}
    assert (process.returncode, left) == ((1, {}) if event == "interrupt" else (2, {"a.gguf": b"mine"}))
