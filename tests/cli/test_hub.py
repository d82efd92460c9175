"""Models named by Hugging Face id. The hub is a server that each test starts on loopback."""

import email.utils
import json
import signal
import time

import huggingface_hub
import pytest

from tests.support.compare import assert_identical
from tests.support.programs import Project, events_of, eventually, halftune, metadata_of, refusal

FILE = "v1/my model.safetensors"
FILE_ID = f"org/files/{FILE}"


@pytest.fixture
def hub(hub, tiny):
    hub.repositories["org/files"] = {FILE: tiny("sd1").file.read_bytes(), "other.ckpt": b"unwanted"}
    return hub


def check(project, model=FILE_ID, status=0, **settings):
    return halftune(*project.arguments("check", "--json", model__path=model, **settings), status=status)


def partial_bytes(hub):
    return sum(path.stat().st_size for path in hub.cache.rglob("*.incomplete"))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_mirror_is_trusted_only_with_its_certificate(hub, project, variable, tmp_path, monkeypatch):
    certificate = hub.secure(tmp_path)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    assert "certificate" in check(project, status=1).stderr and hub.requests == []
    monkeypatch.setenv(variable, str(certificate))
    check(project)
    assert [request.file for request in hub.downloads()] == [FILE]


def test_an_id_trains_like_the_folder_and_stays_an_id(hub, tiny, tmp_path):
    hub.add_folder("org/xl", tiny("sdxl").folder)
    project = Project(tmp_path / "project", "org/xl", train__steps=2)
    events = project.train()
    last = [event for event in events_of("progress", events) if "downloading" in event["activity"]][-1]
    assert last["done"] == last["total"] > 1

    project.train(model__path=tiny("sdxl").folder, output__name="local")
    assert_identical(project.exported(), project.exported("local"))
    assert metadata_of(project.output / "test.safetensors")["ss_sd_model_name"] == "org/xl"
    run = metadata_of(project.checkpoint(2))["halftune.checkpoint"]
    assert '"org/xl"' in run and "snapshots" not in run

    hub.requests.clear()
    assert project.train("--resume", train__steps=3)[-1]["step"] == 3
    assert hub.requests == []


def test_the_history_keeps_the_id_and_can_rerun_it(hub, project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    project.train(model__path=FILE_ID, train__steps=1)
    assert json.dumps(FILE_ID) in halftune("runs", "show", 1, "--json").stdout
    halftune("runs", "rerun", 1)


def test_only_the_needed_files_are_fetched(hub, tiny, project):
    files = hub.add_folder("org/sd", tiny("sd1").folder)
    unet, vae = (f"{part}/diffusion_pytorch_model" for part in ("unet", "vae"))
    files[f"{unet}.fp16.safetensors"] = files[f"{unet}.safetensors"]
    for unwanted in (
        f"{unet}.bin",
        f"{vae}.fp16.safetensors",
        "safety_checker/model.safetensors",
        "all.ckpt",
    ):
        files[unwanted] = b"unwanted"
    files["text_encoder/model-1.safetensors"] = files.pop("text_encoder/model.safetensors")
    files["text_encoder/model.safetensors.index.json"] = b'{"weight_map": {"a": "model-1.safetensors"}}'

    result = check(project, "org/sd")
    assert json.loads(result.stdout)["model"]["family"] == "sd1" and "downloading org/sd" in result.stderr
    assert {request.file for request in hub.downloads()} == {
        "model_index.json",
        "scheduler/scheduler_config.json",
        *(f"{part}/config.json" for part in ("unet", "vae", "text_encoder")),
        f"{unet}.fp16.safetensors",
        f"{vae}.safetensors",
        "text_encoder/model.safetensors.index.json",
        "text_encoder/model-1.safetensors",
    }


def test_a_model_that_cannot_be_trained_is_refused_before_its_weights(hub, tiny, project):
    files = hub.add_folder("org/inpainting", tiny("sd1").folder)
    files["unet/config.json"] = json.dumps(
        json.loads(files["unet/config.json"]) | {"in_channels": 9}
    ).encode()
    assert "an inpainting model" in check(project, "org/inpainting", status=2).stderr
    assert not any(request.at_store for request in hub.requests)


def test_a_single_file_brings_its_yaml(hub, project):
    hub.repositories["org/files"]["v1/my model.yaml"] = b'parameterization: "v"'
    assert json.loads(check(project).stdout)["model"]["prediction"] == "v"


def test_init_and_sample_take_ids_for_the_model_and_the_vae(hub, tiny, project, tmp_path):
    hub.add_folder("org/vae", tiny("sd1").folder / "vae")
    halftune("init", "new", "--model", FILE_ID, "--vae", "org/vae", "--data", project.data)
    text = (tmp_path / "new" / "project.toml").read_text()
    assert f'path = "{FILE_ID}"' in text and 'vae = "org/vae"' in text

    hub.add_folder("org/sd", tiny("sd1").folder)
    for name, model in {"a.png": "org/sd", "b.png": tiny("sd1").folder}.items():
        halftune("sample", "--model", model, "--vae", "org/vae", "--prompt", "a", "--steps", 1, "--out", name)
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    assert {folder.name for folder in tmp_path.rglob("models--org--sd/snapshots/*/*/")} >= {"unet"}
    assert list(tmp_path.rglob("models--org--sd/snapshots/*/vae")) == [], "its own VAE is not needed"


def test_huggingface_hub_reads_what_we_fetched(hub, project):
    check(project)
    path = huggingface_hub.hf_hub_download("org/files", FILE, cache_dir=hub.cache, local_files_only=True)
    with open(path, "rb") as file:
        assert file.read() == hub.repositories["org/files"][FILE]
    scan = huggingface_hub.scan_cache_dir(hub.cache)
    assert scan.warnings == [] and [(repo.repo_id, list(repo.refs)) for repo in scan.repos] == [
        ("org/files", ["main"])
    ]


def test_we_read_what_huggingface_hub_fetched(hub, tiny, project, monkeypatch):
    files = hub.add_folder("org/sd", tiny("sd1").folder)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    huggingface_hub.snapshot_download("org/sd", cache_dir=hub.cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    check(project, "org/sd")
    assert hub.requests == []

    # Only what is missing comes, even where the hub has a variant that we would have preferred.
    files["unet/diffusion_pytorch_model.fp16.safetensors"] = b"unwanted"
    next(hub.cache.rglob("model.safetensors")).resolve().unlink()
    check(project, "org/sd")
    assert [request.file for request in hub.downloads()] == ["text_encoder/model.safetensors"]


@pytest.mark.parametrize("variable, below", [("HF_HUB_CACHE", ""), ("XDG_CACHE_HOME", "huggingface/hub")])
def test_the_cache_is_where_the_variables_say(hub, project, tmp_path, monkeypatch, variable, below):
    monkeypatch.delenv("HF_HOME")
    monkeypatch.setenv(variable, str(tmp_path / "chosen"))
    check(project)
    assert (tmp_path / "chosen" / below / "models--org--files" / "refs" / "main").read_text() == hub.commit


def test_local_paths_and_offline_mode_never_ask_the_hub(hub, tiny, project, monkeypatch):
    assert "does not exist" in check(project, "models/x.safetensors", status=2).stderr
    (project.folder / "models").mkdir()
    assert "does not exist" in check(project, "models/sdxl", status=2).stderr
    (project.folder / "models" / "sd").symlink_to(tiny("sd1").folder)
    check(project, "models/sd")
    assert "already exists" in refusal("init", project.folder, "--model", FILE_ID, "--data", project.data)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE" in check(project, status=2).stderr
    assert hub.requests == []


def test_what_cannot_be_had_is_named(hub, project):
    assert "org/typo: there is no such" in check(project, "org/typo", status=2).stderr
    assert "has no typo.ckpt" in check(project, "org/files/typo.ckpt", status=2).stderr
    assert "name one file in it" in check(project, "org/files", status=2).stderr
    hub.commit = "../../elsewhere"
    assert "gave no commit" in check(project, status=1).stderr
    hub.reachable = False
    assert "cannot be reached" in check(project, status=1).stderr
    assert not hub.cache.exists()


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_never_to_the_store(hub, project, monkeypatch, source):
    hub.required_token = "made-up"
    assert "gated" in check(project, status=2).stderr
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", "made-up")
    else:
        hub.cache.parent.mkdir()
        (hub.cache.parent / "token").write_text("made-up\n")
    hub.requests.clear()
    check(project)
    assert {(request.at_store, request.token) for request in hub.requests} == {
        (False, "Bearer made-up"),
        (True, None),
    }


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_stopped_download_goes_on_from_its_bytes(hub, project, honours_ranges):
    hub.may_end.clear()
    hub.tamper = lambda name, content: content[:300_000]
    process = project.start(model__path=FILE_ID)
    eventually(lambda: partial_bytes(hub) == 300_000)
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate(timeout=60)[0].splitlines()[-1])["status"] == "stopped"

    hub.tamper, hub.honours_ranges = lambda name, content: content, honours_ranges
    check(project)
    assert [request.start for request in hub.downloads()] == [0, 300_000]
    assert partial_bytes(hub) == 0


def test_a_line_that_keeps_breaking_still_brings_the_file(hub, project):
    hub.tamper = lambda name, content: content[:1_000_000]
    check(project)
    size = len(hub.repositories["org/files"][FILE])
    assert [request.start for request in hub.downloads()] == list(range(0, size, 1_000_000))


def test_a_line_that_stays_broken_keeps_what_came_and_a_wrong_start_is_fetched_again(hub, project):
    hub.tamper = lambda name, content: b"wrong" if len(hub.downloads()) == 1 else b""
    assert "broke off after 5 bytes" in check(project, status=1).stderr
    hub.tamper = lambda name, content: content
    check(project)
    assert [request.start for request in hub.downloads()[-2:]] == [5, 0]


@pytest.mark.parametrize("ending", [".json", ".safetensors"])
def test_a_file_that_fails_its_checksum_is_never_used(hub, tiny, project, ending):
    hub.add_folder("org/sd", tiny("sd1").folder)
    hub.tamper = lambda name, content: content[:-1] + b"?" if name.endswith(ending) else content
    assert "does not match its checksum" in check(project, "org/sd", status=1).stderr
    assert list(hub.cache.rglob(f"*{ending}")) == [] and partial_bytes(hub) == 0


def test_a_reply_longer_than_the_file_is_dropped(hub, project):
    hub.tamper = lambda name, content: content + b"more"
    assert "more than the file's size" in check(project, status=1).stderr
    assert partial_bytes(hub) == 0


def test_two_runs_share_one_download(hub, project):
    hub.may_end.clear()
    hub.tamper = lambda name, content: content if hub.may_end.is_set() else content[:1000]
    runs = [project.start(model__path=FILE_ID, train__steps=1, output__dir=name) for name in "ab"]
    for run in runs:
        assert any("downloading" in line for line in run.stdout)
    eventually(lambda: partial_bytes(hub) == 1000)
    hub.may_end.set()
    assert all("completed" in run.communicate(timeout=120)[0] for run in runs)
    assert [request.start for request in hub.downloads()] == [0, 1000]


def test_a_model_is_taken_by_its_address(hub, project, tmp_path):
    address = "https://huggingface.co/org/files/resolve/main/v1/my%20model.safetensors?download=true"
    halftune("init", "new", "--model", address, "--data", project.data)
    assert f'path = "{FILE_ID}"' in (tmp_path / "new" / "project.toml").read_text()
    check(project, address)


def test_a_busy_hub_is_waited_for_as_long_as_it_asks(hub, project):
    answers = {
        "HEAD": [lambda: (429, {"RateLimit": '"resolvers";r=0;t=2'})],
        "GET": [lambda: (503, {"Retry-After": 2})],
        "store": [lambda: (429, {"Retry-After": email.utils.formatdate(time.time() + 4, usegmt=True)})],
    }
    times = []

    def trouble(request):
        waiting = answers["store" if request.at_store else request.method]
        times.append((time.monotonic(), bool(waiting)))
        return waiting.pop()() if waiting else None

    hub.trouble = trouble
    assert "(status 503), trying again in 2 s" in check(project).stderr
    waits = [times[place + 1][0] - at for place, (at, refused) in enumerate(times) if refused]
    assert len(waits) == 3 and min(waits) >= 2


def test_a_failing_hub_is_asked_ever_more_slowly_until_the_user_stops(hub, project):
    hub.trouble = lambda request: (502, {})
    process = project.start(model__path=FILE_ID)
    assert any("(status 502), trying again in 4 s" in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    assert json.loads(process.communicate(timeout=60)[0].splitlines()[-1])["status"] == "stopped"
    assert len(hub.requests) == 3


def test_a_wait_of_hours_is_named_and_not_sat_out(hub, project):
    hub.trouble = lambda request: (429, {"Retry-After": 7200})
    assert "limits requests (status 429). Try again in 7200 s" in check(project, status=1).stderr


def test_a_stale_token_stops_only_what_needs_one(hub, project, monkeypatch):
    hub.stale_token, hub.required_token = "stale", "fresh"
    monkeypatch.setenv("HF_TOKEN", "stale")
    for model, cause in {FILE_ID: "gated", "org/private": "check its name too"}.items():
        message = check(project, model, status=2).stderr
        assert "rejected the access token in HF_TOKEN" in message and cause in message
    hub.required_token = None
    hub.requests.clear()
    assert "token in HF_TOKEN was rejected" in check(project).stderr
    assert [request.token for request in hub.requests if request.token] == ["Bearer stale"]
