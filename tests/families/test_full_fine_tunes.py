"""`task = "full"` on the language models and the flow-matching families."""

import json
import shutil

import pytest
import torch
from PIL import Image
from transformers import AutoTokenizer

from tests.families.table import FAMILIES, IDS, FlowFamily, TextFamily
from tests.simulated.test_memory_planner import assert_forecast_holds
from tests.support.compare import assert_close, assert_identical, relative_error
from tests.support.programs import events_of, halftune, metadata_of, refusal
from tests.support.tiny_language_models import STORY, TextProject, edit_json, write_records

FULL = {"task": "full", "precision__base": "fp32"}


def families(kind, *quick):
    rows = [family for family in FAMILIES if type(family) is kind]
    marks = [() if family.name in quick else pytest.mark.full for family in rows]
    return pytest.mark.parametrize(
        "family", [pytest.param(row, id=row.name, marks=own) for row, own in zip(rows, marks, strict=True)]
    )


@pytest.fixture
def model(family, request):
    return family.model(request)


def by_plain_names(network):
    return {name.replace("language_model.", ""): own for name, own in network.named_parameters()}


@families(TextFamily, "llama", "qwen2", "qwen3_5", "gemma3", "gemma4")
def test_gradients_and_the_exported_model_agree_with_transformers(family, model, tmp_path):
    data = write_records(tmp_path / "story.jsonl", [{"text": STORY}])
    settings = {"dataset__end_of_text": False, "train__steps": 1, "train__clip_norm": 0, "train__beta1": 0}
    project = TextProject(tmp_path, model.folder, data, **FULL, **settings)
    (step,) = events_of("step", project.train())
    reference, ids = model.load(), model.tokenizer(STORY, return_tensors="pt").input_ids
    assert step["tokens"] == ids.numel()
    reference(ids, labels=ids).loss.backward()
    theirs = {
        f"{name}.mean": own.grad
        for name, own in by_plain_names(reference).items()
        if own.grad is not None and "embed_tokens_per_layer" not in name
    }
    means = {name: mean for name, mean in project.stored(1, "optimizer/").items() if name.endswith(".mean")}
    assert_close(means, theirs)

    exported = project.output / "test"
    tuned = type(reference).from_pretrained(exported)
    assert_identical({name: by_plain_names(tuned)[name] for name in project.stored(1)}, project.stored(1))
    assert tuned(ids, labels=ids).loss < step["loss"]
    assert AutoTokenizer.from_pretrained(exported)(STORY).input_ids == ids[0].tolist()
    copy = model.copy_to(tmp_path / "copy")
    copy.folder = exported
    assert_close(family.ours(copy), {"logits": tuned(IDS[None]).logits[0].detach()})


def test_a_language_model_resumes_previews_and_is_exported_in_every_way(tiny_text, tmp_path):
    folder = shutil.copytree(tiny_text("smollm").folder, tmp_path / "model")
    settings = {"train__steps": 4, "checkpoint__every": 2, "preview__every": 4, "validation__share": 0.3}
    project = TextProject(tmp_path / "project", folder, task="full", train__learning_rate=1e-2, **settings)
    events = project.train(output__name="straight", precision__initial_scale=64)
    first, last = events_of("preview", events)[0], events_of("preview", events)[-1]
    assert first["text"] == first["base_text"] == last["base_text"] != last["text"]
    project.train("--stop-after", 1, precision__initial_scale=64)
    project.train("--resume", precision__initial_scale=64)
    assert_identical(project.stored(4), project.stored(4, name="straight"))

    weights = project.output / "test-2" / "model.safetensors"
    assert metadata_of(weights)["halftune.step"] == "2"
    halftune(*project.arguments("export", "--step", 2, "--out", tmp_path / "again"))
    assert (tmp_path / "again" / weights.name).read_bytes()[-9999:] == weights.read_bytes()[-9999:]
    project.checkpoint(2).unlink()
    halftune(*project.arguments("export", "--step", 2, "--out", tmp_path / "copied"))
    assert (tmp_path / "copied" / weights.name).read_bytes() == weights.read_bytes()
    halftune("merge", "--model", project.output / "test", "--out", tmp_path / "tuned.gguf")
    assert (tmp_path / "tuned.gguf").read_bytes().startswith(b"GGUF")

    assert "Use transformers" in refusal(*project.arguments("export", "--format", "peft"))
    assert "halftune merge" in refusal(*project.arguments("export", "--out", tmp_path / "x.gguf"))
    other = {"model__path": project.output / "test"}
    assert "not the model that this run tuned" in refusal(*project.arguments("export", **other))
    assert "for a frozen model" in refusal(*project.arguments("check", precision__base="int8"))


def test_a_language_model_keeps_its_system_message_and_its_template(tiny_text, tmp_path):
    data = write_records(tmp_path / "chat.jsonl", [{"instruction": "Who?", "output": "Me."}])
    settings = {"train__steps": 1, "dataset__system": "You are a cook."}
    project = TextProject(tmp_path, tiny_text("smollm").folder, data, **FULL, **settings)
    project.train(model__chat_template="alpaca")
    tuned = project.output / "test"
    assert not any(b"a cook" in file.read_bytes() for file in tuned.iterdir())
    halftune("merge", "--model", tuned, "--out", tmp_path / "tuned.gguf")
    assert '\nSYSTEM "You are a cook."\n' in (tmp_path / "Modelfile").read_text()
    halftune(*project.arguments("export", "--out", tmp_path / "again"))
    template = (tmp_path / "again" / "chat_template.jinja").read_text()
    assert "### Instruction" in template and template == (tuned / "chat_template.jinja").read_text()


@pytest.mark.parametrize("base", ["folder", "file"])
def test_a_tuned_transformer_is_tried_and_exported_far_from_its_companions(base, tiny_flow, tmp_path):
    model = tiny_flow("klein")
    settings = {"train__steps": 2, "checkpoint__every": 1, "preview__steps": 1}
    project = model.project(tmp_path, layout=base, **FULL, **settings)
    project.train()
    halftune(
        *project.arguments("grid", "--steps", "1,2", "--prompt", "a ball", "--out", tmp_path / "grid.png")
    )
    assert Image.open(tmp_path / "grid.png").width > 0
    project.checkpoint(1).unlink()
    halftune(*project.arguments("export", "--step", 1, "--out", tmp_path / "copy.safetensors"))
    assert (tmp_path / "copy.safetensors").read_bytes() == (
        project.output / "test-1.safetensors"
    ).read_bytes()


def test_a_flow_models_folder_names_no_local_path(tiny_flow, tmp_path):
    model, private = tiny_flow("klein"), "/home/alice/klein"
    folder = shutil.copytree(model.folder, tmp_path / "base")
    for name in ("model_index.json", "transformer/config.json", "vae/config.json"):
        edit_json(folder / name, _name_or_path=private)
    source = {"pretrained_model_name_or_path": private, "subfolder": "vae"}
    (folder / "modular_model_index.json").write_text(json.dumps({"vae": ["diffusers", "Vae", source]}))
    project = model.project(tmp_path / "project", **FULL, train__steps=1)
    project.train(model__path=folder, output__format="diffusers")
    texts = {file.name: file.read_text() for file in (project.output / "test").glob("*.json")}
    assert json.loads(texts["modular_model_index.json"])["vae"][2] == source | {
        "pretrained_model_name_or_path": "klein"
    }
    assert [file for file in (project.output / "test").rglob("*.json") if private in file.read_text()] == []


def test_a_model_that_outgrows_fp16_is_not_loaded_in_it(tiny_text, tmp_path):
    model = tiny_text("gemma3")
    project = TextProject(
        tmp_path, model.folder, train__steps=1, output__dtype="fp16", model__chat_template="alpaca", **FULL
    )
    project.train()
    assert type(model.load()).from_pretrained(project.output / "test").dtype == torch.bfloat16


@families(FlowFamily, "krea2")
def test_a_flow_model_trains_whole_and_diffusers_loads_the_result(family, model, tmp_path):
    project = family.project(model, tmp_path)
    settings = FULL | {"train__steps": 2, "model__path": model.folder, "output__format": "diffusers"}
    project.train(**settings)
    before = model.pipeline().transformer
    after = type(before).from_pretrained(project.output / "test" / "transformer")
    trained = {name.removeprefix("transformer."): own for name, own in project.stored(2).items()}
    assert_identical({name: after.state_dict()[name] for name in trained}, trained)
    # FLUX 3 has layers that only references pass through.
    assert sum(map(torch.numel, trained.values())) > 0.75 * before.num_parameters()
    # The earlier result is replaced.
    project.train("--resume", **settings | {"train__steps": 3})

    one_file = tmp_path / "tuned.safetensors"
    halftune(*project.arguments("export", "--out", one_file, **settings | {"output__format": "single_file"}))
    flags = ["--prompt", "a ball", "--steps", 1, "--guidance", 1, "--width", 64, "--height", 64]
    companions = ["--text-encoder", model.text_encoder_file, "--vae", model.vae_file]
    images = {}
    for name, own in (
        ("base", [model.folder]),
        ("folder", [project.output / "test"]),
        ("file", [one_file, *companions]),
    ):
        halftune("sample", "--model", *own, *flags, "--precision", "fp32", "--out", tmp_path / f"{name}.png")
        images[name] = torch.tensor(list(Image.open(tmp_path / f"{name}.png").tobytes()))
    assert (
        relative_error(images["file"], images["folder"])
        < 1e-3
        < relative_error(images["base"], images["folder"])
    )
    assert "only the transformer" in refusal(
        *project.arguments("check", adapter__text_encoder=True, **settings)
    )


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(row, id=row.name, marks=() if row.name == "llama" else pytest.mark.full)
        for row in FAMILIES[3:]
    ],
)
def test_the_forecast_holds(family, model, gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = family.project(model, tmp_path, large=True)
    assert_forecast_holds(project, gpu, task="full", precision__initial_scale=1)
