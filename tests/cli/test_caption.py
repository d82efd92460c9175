"""halftune caption"""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.programs import BIN, events_of, halftune, refusal, shared_data, warnings_of
from tests.support.tiny_captioners import draw_image


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate(["a.png", "b.jpg", "more/c.webp"]):
        draw_image(tmp_path / "photos" / name, seed=seed)
    return tmp_path / "photos"


@pytest.fixture
def tagger(tiny_captioner):
    return tiny_captioner("tagger")


def caption(folder, model, *flags, status=0):
    result = halftune("caption", folder, "--model", model, "--json", *flags, status=status)
    return [json.loads(line) for line in result.stdout.splitlines()]


def counts(events):
    return tuple(events[-1][key] for key in ("written", "kept", "skipped"))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_real_photos_get_captions_that_name_their_subjects(smolvlm, tmp_path):
    subjects = {"dog": "dog|corgi|puppy", "teapot": "tea ?pot", "duck_toy": "duck"}
    for subject in subjects:
        shutil.copy(shared_data(f"images/dreambooth/{subject}/01.jpg"), tmp_path / f"{subject}.jpg")
    said = halftune("caption", tmp_path, "--model", smolvlm, "--trigger", "ohwx")
    assert "Wrote 3 captions. To undo" in said.stdout and not said.stderr
    for subject, words in subjects.items():
        assert re.fullmatch(
            rf"ohwx, [^\n]*\b({words})\b[^\n]*\.\n", (tmp_path / f"{subject}.txt").read_text(), re.I
        )


@pytest.mark.parametrize("kind", ["tagger", "qwen3_vl"])
def test_each_image_gets_one_line_with_the_trigger(photos, tiny_captioner, kind):
    events = caption(photos, tiny_captioner(kind), "--trigger", "ohwx 猫")
    assert counts(events) == (3, 0, 0) and not warnings_of(events)
    assert events_of("progress", events)[-1] == {
        "event": "progress",
        "activity": "captioning",
        "done": 3,
        "total": 3,
    }
    written = {event["path"]: event["text"] + "\n" for event in events_of("caption", events)}
    assert written == {str(path): path.read_text() for path in photos.rglob("*.txt")}
    assert all(re.fullmatch("ohwx 猫, .+\n", text) for text in written.values())


def test_the_instruction_reaches_the_model(photos, tiny_captioner, tagger):
    def texts(*flags):
        events = caption(photos, tiny_captioner("smolvlm2"), "--overwrite", *flags)
        return {event["image"]: event["text"] for event in events_of("caption", events)}

    assert texts() != texts("--prompt", "Name the colours.") == texts("--prompt", "<image>Name the colours.")
    assert "Shorten it" in refusal(
        "caption", photos, "--model", tiny_captioner("smolvlm2"), "--overwrite", "--prompt", "7 " * 3000
    )
    assert "no instruction" in warnings_of(caption(photos, tagger, "--overwrite", "--prompt", "Be brief."))


def test_no_caption_is_replaced_unasked_and_undo_restores_every_byte(photos, tagger):
    for name in "defg":
        draw_image(photos / f"{name}.png")
    (photos / "a.txt").write_bytes("mine\r\n".encode("utf-16"))
    (photos / "b.caption").write_text("also mine")
    (photos / "d.txt").write_bytes("café".encode("latin-1"))
    (photos / "metadata.csv").write_text("file_name,text\ne.png,from a table\n")
    (photos / "f.txt").write_text(" \n")
    (photos.parent / "elsewhere").write_text("linked")
    (photos / "g.txt").symlink_to(photos.parent / "elsewhere")
    original = contents(photos)

    assert counts(caption(photos, tagger)) == (2, 5, 0)
    filled = contents(photos)
    assert {name for name in filled if filled[name] != original.get(name)} == {"f.txt", "more/c.txt"}
    assert counts(caption(photos, tagger)) == (0, 7, 0)

    assert counts(caption(photos, tagger, "--overwrite", "--trigger", "new")) == (7, 0, 0)
    assert (photos / "b.caption").read_text().startswith("new, ") and (photos / "g.txt").is_symlink()
    assert "before that" in halftune("caption", photos, "--undo").stdout
    assert contents(photos) == filled
    halftune("caption", f"{photos}/more/..", "--undo")
    assert contents(photos) == original
    assert "no captioning" in refusal("caption", photos, "--undo")


def test_undo_spares_what_was_edited_since(photos, tagger):
    caption(photos, tagger)
    (photos / "a.txt").write_text("corrected")
    undone = json.loads(halftune("caption", photos, "--undo", "--json").stdout)
    assert undone == {"event": "undone", "restored": 2, "edited": ["a.txt"]}
    assert [path.read_text() for path in photos.rglob("*.txt")] == ["corrected"]


def test_a_damaged_image_is_named_and_skipped(photos, tagger):
    whole = draw_image(photos / "cut.jpg", 400, 400).read_bytes()
    (photos / "cut.jpg").write_bytes(whole[: len(whole) // 2])
    (photos / "words.png").write_text("not an image")
    draw_image(photos / "thin.png", 3000, 1)
    events = caption(photos, tagger)
    assert counts(events) == (4, 0, 2)
    assert "cut.jpg: is damaged" in warnings_of(events) and "words.png" in warnings_of(events)
    assert not (photos / "cut.txt").exists()


def test_a_kohya_folder_keeps_its_trigger_and_masks_get_no_caption(tmp_path, tagger):
    for name in ("a.png", "a-masklabel.png"):
        draw_image(tmp_path / "set" / "10_ohwx dog" / name)
    (written,) = events_of("caption", caption(tmp_path / "set", tagger))
    assert written["text"].startswith("ohwx dog, ")


def test_a_stopped_overwrite_goes_on_and_is_undone_as_one(tmp_path, tiny_captioner):
    folder, model = tmp_path / "many", tiny_captioner("smolvlm2")
    for seed in range(40):
        draw_image(folder / f"{seed:02}.png", seed=seed).with_suffix(".txt").write_text("mine")
    original = contents(folder)
    command = [BIN / "halftune", "caption", folder, "--model", model, "--overwrite", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if json.loads(line)["event"] == "caption")
        process.send_signal(signal.SIGSTOP)
        try:
            assert "another Halftune" in refusal("caption", folder, "--undo")
            process.send_signal(signal.SIGINT)
        finally:
            process.send_signal(signal.SIGCONT)
        last = json.loads(process.stdout.readlines()[-1])
    assert process.returncode == 0 and last["status"] == "stopped" and 0 < last["written"] < 40
    assert counts(caption(folder, model, "--overwrite")) == (40 - last["written"], last["written"], 0)
    halftune("caption", folder, "--undo")
    assert contents(folder) == original


def test_a_caption_that_is_typed_meanwhile_is_kept(photos, tagger, hub):
    hub.repositories["someone/tagger"] = contents(tagger)

    def type_a_caption(_request):
        (photos / "a.txt").write_text("typed")

    hub.trouble = type_a_caption
    events = caption(photos, "someone/tagger")
    assert counts(events) == (2, 1, 0) and (photos / "a.txt").read_text() == "typed"


@pytest.mark.parametrize(
    ("gib", "usual", "size"),
    [
        (0, "HuggingFaceTB/SmolVLM-256M-Instruct", "493"),
        (4, "HuggingFaceTB/SmolVLM-256M-Instruct", "493"),
        (8, "Qwen/Qwen3-VL-2B-Instruct", "4.0 GiB"),
        (12, "Qwen/Qwen3-VL-4B-Instruct", "8.3 GiB"),
    ],
)
def test_the_usual_model_suits_the_device_and_its_size_comes_first(
    photos, tagger, hub, request, gib, usual, size
):
    if gib:
        request.getfixturevalue("gpu").plug_in(capacity=gib * 2**30)
    hub.repositories[usual] = contents(tagger) | {"model.onnx": b"unused"}
    first = json.loads(halftune("caption", photos, "--json").stdout.splitlines()[0])
    assert usual in first["message"] and size in first["message"]
    assert not any(asked.file == "model.onnx" for asked in hub.requests)
    hub.requests.clear()
    assert not halftune("caption", photos, "--overwrite").stderr and not hub.requests


def test_bad_input_is_refused_and_writes_nothing(photos, tagger, tiny_text, tmp_path):
    def changed(name):
        return shutil.copytree(tagger, tmp_path / name)

    original = contents(photos)
    (tmp_path / "empty").mkdir()
    assert "no images" in refusal("caption", tmp_path / "empty", "--model", tagger)
    assert "absent" in refusal("caption", tmp_path / "absent", "--model", tagger)
    assert "no such folder" in refusal("caption", photos, "--model", tmp_path / "absent")
    assert "must be the folder of" in refusal("caption", photos, "--model", tiny_text("smollm").folder)
    assert "HF_HUB_OFFLINE" in refusal("caption", photos)
    assert "UTF-8" in refusal("caption", photos, "--model", tagger, "--trigger", os.fsdecode(b"caf\xe9"))
    (changed("short") / "selected_tags.csv").write_text("tag_id,name,category\n1,sky,0\n")
    assert "lists 1 tags" in refusal("caption", photos, "--model", tmp_path / "short")
    (changed("odd") / "selected_tags.csv").write_text("tag_id,name,category\n1,sky,0.0\n")
    assert "category 0, 4 or 9" in refusal("caption", photos, "--model", tmp_path / "odd")
    tensors = load_file(tagger / "model.safetensors")
    save_file(tensors | {"fc_norm.weight": torch.ones(32)}, changed("other") / "model.safetensors")
    assert "not built as" in refusal("caption", photos, "--model", tmp_path / "other")
    save_file(tensors | {"head.bias": tensors["head.bias"] * torch.nan}, changed("nan") / "model.safetensors")
    assert "not finite" in caption(photos, tmp_path / "nan", status=1)[-1]["error"]
    assert contents(photos) == original
