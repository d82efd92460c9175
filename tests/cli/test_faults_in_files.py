"""Faults in images, captions and folders that the users of other trainers have reported."""

import io
import itertools
import os

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

from tests.support.compare import assert_identical, relative_error
from tests.support.programs import Project, events_of, halftune, refusal, shared_data

SHAPES = [(64, 64), (80, 48), (48, 80)]


def blocks(size=(64, 64), seed=0, mode="RGB"):
    """Flat squares of 16 pixels, which in grey even a JPEG keeps exactly."""
    coarse = np.random.default_rng(seed).integers(0, 256, (size[1] // 16, size[0] // 16, 3), dtype=np.uint8)
    return Image.fromarray(coarse).convert(mode).resize(size, Image.Resampling.NEAREST)


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def on_its_side(picture, kind, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(picture.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, **options)


@pytest.fixture
def holding(tiny, tmp_path):
    """holding({"a.png": picture, "a.txt": "words"}) is a project of two steps on those files."""
    numbers = itertools.count()

    def make(files, inside="", **settings):
        folder = tmp_path / f"project-{next(numbers)}"
        for name, content in files.items():
            path = folder / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            content = encoded(content) if isinstance(content, Image.Image) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Project(folder, tiny("sd1").file, folder / "data" / inside, **{"train__steps": 2} | settings)

    return make


def weights(project):
    project.train()
    return project.exported()


def learned(project):
    """The up matrices, which start at zero."""
    return torch.cat([tensor.flatten() for name, tensor in weights(project).items() if "lora_up" in name])


def each(key, project):
    return [image[key] for image in project.check()["images"]]


def test_exif_orientation_gives_the_same_bucket_and_an_upright_image(holding):
    picture = blocks((80, 48), mode="L")
    turned = holding({"a.jpg": on_its_side(picture, "JPEG", quality=100)})
    assert each("bucket", turned) == [[80, 48]]
    assert_identical(weights(turned), weights(holding({"a.jpg": encoded(picture, "JPEG", quality=100)})))


def test_real_photos_of_two_orientations_share_a_bucket(holding):
    photos = shared_data("images/exif")
    names = ["Landscape_1.jpg", "Landscape_6.jpg"]
    assert each("bucket", holding({name: (photos / name).read_bytes() for name in names})) == [[80, 48]] * 2


def test_noise_where_alpha_is_0_is_composited_on_white(holding):
    pixels = np.array(blocks(mode="RGBA"))
    pixels[:, :30] = np.random.default_rng(0).integers(0, 256, (64, 30, 4)) * [1, 1, 1, 0]
    cut_out = Image.fromarray(pixels)
    on_white = Image.alpha_composite(Image.new("RGBA", cut_out.size, "white"), cut_out).convert("RGB")
    assert_identical(weights(holding({"a.png": cut_out})), weights(holding({"a.png": on_white})))


def test_a_jpeg_cut_to_half_its_length_is_named_before_step_1(holding):
    whole = encoded(Image.effect_noise((256, 256), 60), "JPEG")
    project = holding(
        {"cut.jpg": whole[: len(whole) // 2], "cut.txt": "cut", "b.jpg": whole, "b.txt": "whole"}
    )
    report = project.check()
    (warning,) = report["warnings"]
    assert "cut.jpg: is damaged or incomplete" in warning
    assert [image["caption"] for image in report["images"]] == ["whole"]
    before_step_1 = itertools.takewhile(lambda event: event["event"] != "step", project.train())
    assert warning in [event["message"] for event in events_of("warning", before_step_1)]


def test_macos_litter_beside_real_photos_is_ignored(holding):
    fork = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X"
    litter = dict.fromkeys(["._a.jpeg", "._a.txt", "._metadata.csv", "__MACOSX/._a.jpeg", ".DS_Store"], fork)
    report = holding({"a.jpeg": encoded(blocks(), "JPEG"), "a.txt": "a photo"} | litter).check()
    assert [image["caption"] for image in report["images"]] == ["a photo"]
    assert report["warnings"] == []


def test_three_shapes_at_batch_2_are_all_seen_in_each_epoch(holding):
    def losses_by_epoch(inverted=None):
        pictures = {f"{shape}.png": blocks(shape) for shape in SHAPES}
        if inverted:
            pictures[f"{inverted}.png"] = ImageOps.invert(blocks(inverted))
        # Next to nothing is learned, so a loss changes only with its own image.
        project = holding(pictures, train__steps=4, train__batch_size=2, train__learning_rate=1e-9)
        # At high timesteps, little of it would be left under the noise.
        steps = events_of("step", project.train(precision__base="fp32", train__max_timestep=100))
        return np.reshape([example["loss"] for step in steps for example in step["examples"]], (2, 3))

    usual = losses_by_epoch()
    for shape in SHAPES:
        assert (abs(losses_by_epoch(shape) / usual - 1) > 1e-5).sum(axis=1).tolist() == [1, 1]


def test_16_bit_cmyk_palette_and_misnamed_images_train_as_a_viewer_shows_them(holding):
    grey, colour = blocks(mode="L"), blocks()
    palette = colour.quantize(8)
    odd = {
        "a.png": Image.fromarray(np.array(grey).astype(np.uint16) * 257),
        "b.png": palette,
        "c.jpg": encoded(colour, "WEBP", lossless=True),
        "d.bmp": encoded(palette, "BMP"),
    }
    plain = {"a.png": grey, "b.png": palette, "c.png": colour, "d.png": palette}
    plain = {name: picture.convert("RGB") for name, picture in plain.items()}
    assert_identical(weights(holding(odd, train__steps=4)), weights(holding(plain, train__steps=4)))

    # Inks have no exact sRGB. The usual fault is to show their negative.
    shown = grey.point(lambda value: 255 * (value > 128))
    inks = Image.merge("CMYK", [ImageOps.invert(shown)] * 4)
    cmyk = learned(holding({"a.jpg": encoded(inks, "JPEG", quality=100)}))
    right, negative = (learned(holding({"a.png": picture})) for picture in (shown, ImageOps.invert(shown)))
    assert relative_error(cmyk, right) < relative_error(cmyk, negative) / 3


def test_captions_in_windows_1252_utf_16_or_with_a_bom_read_as_utf_8(holding):
    caption = "the dog\N{RIGHT SINGLE QUOTATION MARK}s café"
    encodings = ["cp1252", "utf-16", "utf-32", "utf-8-sig", "utf-8"]
    files = {f"{name}.txt": f"{caption}\r\n".encode(name) for name in encodings}
    assert b"\x92" in files["cp1252.txt"]
    project = holding(files | {f"{name}.png": blocks() for name in encodings})
    assert "cp1252.txt, line 1: is not text in UTF-8" in refusal(*project.arguments("train"))
    images = project.check(dataset__encoding="windows-1252")["images"]
    assert [image["caption"] for image in images] == [caption] * len(encodings)


def test_txt_and_caption_files_are_found_without_a_setting(holding):
    pairs = {"A.JPG": "a.txt", "b.png": "b.caption", "c.png": "c.TXT", "d.jpg": "d.jpg.txt"}
    pairs |= {"e\u0301.png": "\u00e9.txt", os.fsdecode(b"f\xe9.png"): "fé.txt", "犬/猫.png": "犬/猫.txt"}
    files = {name: blocks(seed=seed) for seed, name in enumerate(pairs)}
    project = holding(files | {name: f"from {name}" for name in pairs.values()}, train__steps=len(pairs))
    report = project.check()
    assert [image["caption"] for image in report["images"]] == [f"from {name}" for name in pairs.values()]
    assert report["warnings"] == []
    assert project.train()[-1]["status"] == "completed"


def test_a_trigger_on_a_captions_second_line_is_kept(holding):
    two_lines = holding({"a.png": blocks(), "a.txt": "on a beach\r\nsks dog\r\n"})
    assert each("caption", two_lines) == ["on a beach, sks dog"]
    one_line = holding({"a.png": blocks(), "a.txt": "on a beach, sks dog"})
    assert_identical(weights(two_lines), weights(one_line))


def test_all_of_a_caption_of_200_tokens_trains(holding):
    dog, again, cat = (
        holding({"a.png": blocks(), "a.txt": "very " * 199 + last}) for last in ("dog", "dog", "cat")
    )
    assert each("tokens", dog) == [200]
    first = learned(dog)
    assert torch.equal(learned(again), first)
    assert not torch.equal(learned(cat), first)


def test_a_numbered_folder_its_parent_and_a_plain_folder_all_work(holding):
    itself, parent = (holding({"6_name/a.png": blocks()}, inside) for inside in ("6_name", ""))
    plain = holding({"name/a.png": blocks(), "name/a.txt": "name"}, "name")
    for project, repeats in ((itself, 6), (parent, 6), (plain, 1)):
        (image,) = project.check()["images"]
        assert (image["caption"], image["repeats"]) == ("name", repeats)
    assert_identical(weights(itself), weights(parent))
    assert plain.train()[-1]["status"] == "completed"


def test_images_of_any_size_and_shape_train_quietly(holding):
    sizes = [(1, 1), (1, 50_000), (50_000, 1)]
    files = {f"{width}x{height}.png": Image.new("RGB", (width, height), "teal") for width, height in sizes}
    project = holding(files | {"turned.avif": on_its_side(blocks((80, 48)), "AVIF")}, train__steps=4)
    report = project.check()
    assert [image["bucket"] for image in report["images"]] == [[64, 64], [32, 128], [128, 32], [80, 48]]
    assert any("1x1.png (1x1)" in warning for warning in report["warnings"])
    assert any("1x50000.png (100%)" in warning for warning in report["warnings"])
    assert "GLib" not in halftune(*project.arguments("train")).stderr


def test_tables_give_captions_and_check_says_what_does_not_fit(holding):
    table = "Holiday\r\nFile_Name;Text\r\n.\\x\\A.png;café, table\r\n;\r\ngone.png;lost\r\n".encode("cp1252")
    files = {"x/a.png": blocks(), "x/b.png": blocks(seed=1), "y/c.png": blocks(), "metadata.csv": table}
    report = holding(files | {"y/metadata.jsonl": '{"file_name": "c.png", "prompt": "nested"}'}).check(
        dataset__encoding="cp1252"
    )
    assert [image["caption"] for image in report["images"]] == ["café, table", "", "nested"]
    findings = ["no image: line 5 (gone.png)", "no row, and so no caption: x/b.png", "x/a.png = y/c.png"]
    for warning, finding in zip(report["warnings"], findings, strict=True):
        assert finding in warning

    project = holding({"a.png": blocks(), "metadata.csv": "file_name,text\na.png,a dog, a cat\n"})
    assert "metadata.csv, line 2: has 3 fields" in refusal(*project.arguments("train"))


def test_a_huge_caption_is_refused_by_name(holding):
    project = holding({"a.png": blocks(), "a.txt": ""})
    os.truncate(project.data / "a.txt", 1 << 36)
    assert "a.txt: holds 68719476736 bytes, and a caption may have 64 KiB" in refusal(
        *project.arguments("check")
    )


def test_a_second_start_verifies_only_the_images_that_changed(holding, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project = holding({"a.png": blocks(), "b.png": blocks(seed=1)})
    images = project.check()["images"]
    (cache,) = (tmp_path / "cache" / "halftune").glob("picture-facts-*")
    # Each image that is verified leaves a record with the time.
    records = cache.read_bytes()
    assert project.check()["images"] == images
    assert cache.read_bytes() == records

    blocks((80, 48)).save(project.data / "b.png")
    assert each("bucket", project) == [[64, 64], [80, 48]]
    assert cache.read_bytes() != records
