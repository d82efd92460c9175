import json
import tomllib

import pytest

from tests.support.programs import ROOT, draw_pictures, halftune, refusal

CONFIGS = ROOT / "tests" / "import" / "configs"


def test_a_bare_import_writes_a_project_and_check_names_what_is_missing(tmp_path):
    log = halftune("import", CONFIGS / "gui.json", cwd=tmp_path).stdout
    assert "lr_warmup = 10" in log and "dataset.0.path: img was not found" in log and "hf_private" not in log
    assert "anime.safetensors: the model does not exist" in refusal("check", tmp_path / "gui")

    assert "already exists" in refusal("import", CONFIGS / "gui.json", tmp_path / "gui")
    report = json.loads(halftune("import", CONFIGS / "gui.json", "--json", cwd=tmp_path).stdout)
    assert (report["project"], report["source"]) == (str(tmp_path / "gui-2" / "project.toml"), "kohya_gui")
    assert [path["setting"] for path in report["fill_in"]] == ["model.path", "dataset.0.path"]
    fates = ("carried", "approximated", "not_carried", "no_effect")
    listed = {entry["key"].split(".")[0] for fate in fates for entry in report[fate]}
    assert listed >= set(json.loads((CONFIGS / "gui.json").read_text()))


def test_a_refused_import_writes_nothing(tmp_path):
    config = tmp_path / "oft.json"
    config.write_text('{"LoRA_type": "LyCORIS/BOFT"}')
    assert "BOFT" in refusal("import", config, tmp_path / "new")
    assert list(tmp_path.iterdir()) == [config]


def test_the_model_decides_whether_clip_skip_counts(tiny, tmp_path):
    config = tmp_path / "a.toml"
    config.write_text("network_dim = 4\nclip_skip = 2")
    for family, clip_skip in (("sd1", 2), ("sdxl", 1)):
        model = tmp_path / f"{clip_skip}.safetensors"
        model.symlink_to(tiny(family).file)
        halftune("import", config, tmp_path / family, "--model", model)
        settings = tomllib.loads((tmp_path / family / "project.toml").read_text())
        assert settings["model"].get("clip_skip", 1) == clip_skip


@pytest.mark.parametrize(
    ("task", "lines"),
    [
        ("full", "learning_rate_te = 1e-6\nreg_data_dir = 'other'\nprior_loss_weight = 0.5"),
        ("embedding", "token_string = 'zxc'\ninit_word = 'dog'\nuse_object_template = true"),
        ("controlnet", "conditioning_data_dir = 'other'"),
    ],
    ids=["full", "embedding", "controlnet"],
)
def test_each_other_task_imports_and_trains(tiny, tmp_path, task, lines):
    draw_pictures(tmp_path / "img" / "1_sks dog")
    draw_pictures(tmp_path / "other" / "1_dog")
    config = tmp_path / "a.toml"
    config.write_text(f"train_data_dir = 'img'\nresolution = 64\nmax_train_steps = 2\n{lines}")
    halftune("import", config, tmp_path / "new", "--model", tiny("sd1").file)
    assert tomllib.loads((tmp_path / "new" / "project.toml").read_text())["task"] == task
    printed = halftune("train", tmp_path / "new", "--json", "--set", "preview.every=0").stdout
    last = json.loads(printed.splitlines()[-1])
    assert (last["status"], last["step"]) == ("completed", 2)


def test_an_imported_project_trains_and_its_export_imports_to_the_same_settings(tiny, tmp_path):
    draw_pictures(tmp_path / "img" / "2_sks dog")
    config = tmp_path / "a.toml"
    config.write_text(
        """
        network_dim = 4
        network_alpha = 2
        network_args = ["conv_dim=2", "conv_alpha=3", "loraplus_lr_ratio=4"]
        network_dropout = 0.1
        train_data_dir = "img"
        resolution = 64
        enable_bucket = true
        clip_skip = 2
        optimizer_type = "AdamW8bit"
        optimizer_args = ["betas=0.8,0.9", "weight_decay=0.2"]
        unet_lr = 1e-3
        text_encoder_lr = 1e-4
        lr_scheduler = "constant_with_warmup"
        lr_warmup_steps = 0.5
        max_train_steps = 4
        loss_type = "huber"
        huber_c = 0.3
        noise_offset = 0.05
        max_timestep = 900
        shuffle_caption = true
        keep_tokens = 1
        flip_aug = true
        seed = 5
        """
    )
    paths = ["--model", tiny("sd1").file, "--data", tmp_path / "img"]
    halftune("import", config, tmp_path / "first", *paths)
    halftune("train", tmp_path / "first", "--set", "preview.every=0")
    export = tmp_path / "first" / "output" / "adapter.safetensors"
    report = json.loads(halftune("import", export, tmp_path / "second", *paths, "--json").stdout)
    assert report["not_carried"] == report["approximated"] == report["fill_in"] == []

    first, second = (
        tomllib.loads((tmp_path / name / "project.toml").read_text()) for name in ("first", "second")
    )
    assert (first["train"]["warmup_steps"], first["adapter"]["conv_alpha"]) == (2, 3)
    # The export records what "auto" and the folder's name came to.
    first["train"]["recompute"] = "off"
    first["dataset"][0]["repeats"] = 2
    for table in ("model", "dataset", "adapter", "train", "precision"):
        assert second[table] == first[table]


def test_an_ai_toolkit_job_trains_and_its_export_imports(tiny_flow, tmp_path):
    draw_pictures(tmp_path / "photos", [(64, 64, "a ball"), (64, 64, "[trigger] with a kite")])
    job = tmp_path / "job.yaml"
    job.write_text(
        """
        config:
          name: kite
          process:
            - trigger_word: sks
              network: {linear: 4, linear_alpha: 1}
              datasets: [{folder_path: photos, resolution: [64]}]
              train: {steps: 2, lr: 1e-3, timestep_type: linear, disable_sampling: true}
              model: {arch: anima}
        """
    )
    model = ["--model", tiny_flow("anima").file]
    halftune("import", job, tmp_path / "first", *model)
    halftune("train", tmp_path / "first")
    export = tmp_path / "first" / "output" / "kite.safetensors"
    report = json.loads(halftune("import", export, tmp_path / "second", *model, "--json").stdout)
    assert report["not_carried"] == report["warnings"] == []
    first, second = (
        tomllib.loads((tmp_path / name / "project.toml").read_text()) for name in ("first", "second")
    )
    assert (first["adapter"]["alpha"], first["train"]["timestep_sampling"]) == (4, "uniform")
    assert second["adapter"] == first["adapter"]
    for key in ("timestep_sampling", "timestep_shift"):
        assert second["train"][key] == first["train"][key]
