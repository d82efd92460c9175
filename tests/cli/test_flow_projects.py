"""From a flow model's files or id to a project: presets, what follows the model, and what describes it."""

import json
import shutil
import tomllib

import pytest

from tests.support.programs import Project, draw_pictures, events_of, halftune, metadata_of, refusal

TEXT_ENCODER = "Comfy-Org/z_image_turbo", "split_files/text_encoders/qwen_3_4b.safetensors"
VAE = "Comfy-Org/flux2-dev", "split_files/vae/flux2-vae.safetensors"


@pytest.fixture
def init(tmp_path):
    """Returns the project file's settings, or else the refusal."""
    draw_pictures(tmp_path / "photos")

    def run(model, *flags, status=0):
        shutil.rmtree(tmp_path / "new", ignore_errors=True)
        arguments = ["--model", model, "--data", tmp_path / "photos", "--trigger", "sks", *flags]
        result = halftune("init", tmp_path / "new", *arguments, status=status)
        assert "has no effect" not in result.stderr
        return result.stderr if status else tomllib.loads((tmp_path / "new" / "project.toml").read_text())

    return run


def inspected(path):
    return json.loads(halftune("inspect", path, "--json").stdout)


def recorded_settings(project, step):
    return json.loads(metadata_of(project.checkpoint(step))["halftune.checkpoint"])["run"]["settings"]


def test_a_model_a_folder_and_a_trigger_are_enough(tiny_flow, init, tmp_path):
    settings = init(tiny_flow("anima").file, "--goal", "style")
    assert settings["adapter"] | {"rank": 32, "targets": "default"} == settings["adapter"]
    assert settings["train"]["resolution"] == 512 and "min_snr_gamma" not in settings["train"]
    quick = ("train.steps=1", "train.warmup_steps=0", "train.resolution=64", "preview.steps=1")
    halftune("train", tmp_path / "new", *(word for key in quick for word in ("--set", key)))
    assert (tmp_path / "new" / "output" / "new.safetensors").exists()


def test_init_asks_for_the_variant_and_never_trains_a_distilled_model_bare(tiny_flow, init):
    klein = tiny_flow("klein")
    assert "Add --variant base or --variant distilled. Its name suggests base." in init(klein.file, status=2)
    assert init(klein.file, "--variant", "base")["model"]["variant"] == "base"
    assert init(klein.folder)["model"]["variant"] == "auto"
    assert "--training-adapter" in init(klein.file, "--variant", "distilled", status=2)
    bare = init(klein.file, "--variant", "distilled", "--training-adapter", "none")
    assert bare["model"]["training_adapter"] == "none" and "steps" not in bare["preview"]


def test_init_fetches_the_usual_training_adapter(hub, tiny_flow, init, tmp_path):
    model = tiny_flow("z_image")
    project = model.project(tmp_path / "first", train__steps=1)
    project.train()
    repository, name = "ostris/zimage_turbo_training_adapter", "zimage_turbo_training_adapter_v2.safetensors"
    hub.repositories[repository] = {name: (project.output / "test.safetensors").read_bytes()}
    assert "training_adapter" not in init(model.file, "--variant", "base")["model"] and hub.requests == []
    assert init(model.file, "--variant", "distilled")["model"]["training_adapter"] == f"{repository}/{name}"


def test_init_starts_an_edit_lora(tiny_flow, init, tmp_path):
    shutil.copytree(tmp_path / "photos", tmp_path / "before", ignore=shutil.ignore_patterns("*.txt"))
    settings = init(tiny_flow("klein").folder, "--references", tmp_path / "before")
    assert settings["dataset"][0]["references"] == "../before"
    assert settings["preview"]["prompts"] == ["sks, a red ball on the grass"]
    assert "takes no reference" in init(
        tiny_flow("anima").file, "--references", tmp_path / "before", status=2
    )


def test_what_is_left_out_follows_the_model_and_a_resume_keeps_its_dtype(tiny_flow, tmp_path):
    project = Project(tmp_path / "project", tiny_flow("klein").folder, train__steps=1, preview__steps="auto")
    project.train()
    own = {"precision.base": "bf16", "preview.steps": 20, "preview.guidance": 5, "preview.sampler": "euler"}
    assert recorded_settings(project, 1).items() >= own.items()

    # As a run that began on a GPU without bf16.
    project.train(precision__base="fp16", output__name="old")
    resumed = project.train("--resume", train__steps=2, output__name="old")
    assert events_of("started", resumed)[0]["modules"][0]["storage"] != "bf16"
    assert "precision.base" not in json.dumps(events_of("warning", resumed))


def test_sample_asks_for_the_variant_only_where_it_matters(tiny_flow, tmp_path):
    def arguments(*flags):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        model, out = tiny_flow("klein").file, tmp_path / "out" / "a.png"
        return "sample", "--model", model, "--prompt", "a", "--height", 32, "--out", out, *flags

    def image(*flags):
        halftune(*arguments("--width", 32, *flags))
        return (tmp_path / "out" / "a.png").read_bytes()

    assert "--variant" in refusal(*arguments("--steps", 4))
    assert (
        image("--variant", "distilled") == image("--steps", 4, "--guidance", 1) != image("--variant", "base")
    )
    assert "multiples of 16. Use 48." in refusal(*arguments("--variant", "base", "--width", 40))
    idle = halftune(
        *arguments("--variant", "distilled", "--width", 32, "--clip-skip", 2, "--sampler", "euler_a")
    )
    assert "--clip-skip has no effect" in idle.stderr and "--sampler has no effect" in idle.stderr


def test_inspect_describes_each_of_the_three_files(tiny_flow, tmp_path):
    klein = tiny_flow("klein")
    facts = inspected(klein.file)
    model = facts["model"]
    assert (facts["kind"], model["variant"]) == ("the transformer of FLUX.2 klein 4B", None)
    parameters = sum(parameter.numel() for parameter in klein.networks["transformer"].parameters())
    assert model["transformer"] == {"path": str(klein.file), "parameters": parameters, "storage": "fp32"}
    assert [model[part]["path"] for part in ("text_encoder", "vae")] == [
        str(klein.text_encoder_file),
        str(klein.vae_file),
    ]
    assert inspected(klein.folder)["model"]["variant"] == "base"
    assert inspected(klein.vae_file)["vae"]["shapes_fit"] == ["klein_4b", "klein_9b", "flux3"]
    assert inspected(klein.text_encoder_file)["text_encoder"]["width"] == 32

    alone = inspected(shutil.copy(klein.file, tmp_path))["model"]
    assert "qwen_3_4b.safetensors" in alone["text_encoder"]["problem"]
    assert "flux2-vae.safetensors" in alone["vae"]["problem"] and alone["family"] == "klein_4b"


@pytest.mark.parametrize("index", ["model_index.json", "modular_model_index.json"])
def test_a_pipelines_id_brings_only_what_is_read(hub, tiny_flow, tmp_path, index):
    model = tiny_flow("anima")
    files = hub.add_folder("org/anima", model.folder)
    files[index] = files.pop("model_index.json")
    files["text_encoder/model-1.safetensors"] = files.pop("text_encoder/model.safetensors")
    files["text_encoder/model.safetensors.index.json"] = b'{"weight_map": {"a": "model-1.safetensors"}}'
    unread = {"whole.safetensors", "text_encoder/generation_config.json"}
    files.update(dict.fromkeys(unread, b"unwanted"))

    project = Project(tmp_path / "project", "org/anima")
    assert project.check()["images"] == project.check(model__path=model.folder)["images"]
    assert {request.file for request in hub.downloads()} == set(files) - unread


def test_a_transformers_id_brings_its_companions(hub, tiny_flow, tmp_path):
    model, name = tiny_flow("klein"), "split_files/diffusion_models/mine.safetensors"
    hub.repositories["org/mine"] = {name: model.file.read_bytes()}
    project = Project(tmp_path / "project", f"org/mine/{name}", model__variant="base", train__steps=1)
    hub.trouble = lambda request: (403, {"X-Error-Code": "GatedRepo"}) if "vae" in request.file else None
    hub.repositories[TEXT_ENCODER[0]] = {TEXT_ENCODER[1]: model.text_encoder_file.read_bytes()}
    assert f"{VAE[0]}: is a gated model" in refusal(*project.arguments("check"))

    assert project.check(model__vae=model.vae_file)["model"]["vae"]["path"] == str(model.vae_file)
    hub.trouble = lambda request: None
    hub.repositories[VAE[0]] = {VAE[1]: model.vae_file.read_bytes()}
    project.train()
    assert [request.file for request in hub.downloads()] == [name, TEXT_ENCODER[1], VAE[1]]


def test_a_text_encoders_id_replaces_the_pipelines_own(hub, tiny_flow, tmp_path):
    model = tiny_flow("klein")
    hub.add_folder("org/klein", model.folder)
    hub.add_folder("org/encoder", model.folder / "text_encoder")
    found = Project(tmp_path / "project", "org/klein", model__text_encoder="org/encoder").check()["model"]
    assert "models--org--encoder" in found["text_encoder"]["path"]
    assert not any(request.file.startswith("text_encoder/") for request in hub.downloads())
