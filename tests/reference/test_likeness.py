"""DINOv2 on its real weights, and the thresholds for copies on real photos."""

import pytest
import torch
from PIL import Image
from transformers import Dinov2Model
from transformers.models.bit.image_processing_pil_bit import BitImageProcessorPil

from tests.support.compare import relative_error
from tests.support.likeness import CHANGES, changed, dinov2_folder, photos_of
from tests.support.programs import ROOT, probe, shared_data

SUBJECTS = ["dog", "duck_toy", "teapot"]
ROBOTS = sorted((ROOT / "resources" / "demo" / "pictures").glob("*.png"))


def ask(question, images, **request):
    return probe(question, program="likeness-probe", model=dinov2_folder(), images=images, **request)


def test_dinov2_agrees_with_transformers(tmp_path):
    images = [ROBOTS[0]]
    for name, area in (("Landscape_1", (0, 0, 899, 593)), ("Portrait_1", (0, 0, 595, 899))):
        images.append(tmp_path / f"{name}.png")
        Image.open(shared_data(f"images/exif/{name}.jpg")).reduce(2).crop(area).save(images[-1])
    images.append(shared_data("images/exif/Landscape_1.jpg"))
    ours = ask("embeddings", images)

    processor = BitImageProcessorPil.from_pretrained(dinov2_folder())
    pixels = processor([Image.open(path) for path in images], return_tensors="pt").pixel_values
    model = Dinov2Model.from_pretrained(dinov2_folder())

    def embedded(values):
        with torch.no_grad():
            return torch.nn.functional.normalize(model(values).pooler_output)

    assert relative_error(ours["embeddings"], embedded(ours["pixels"])) < 1e-4
    # Pillow and LibTorch round a resized byte differently now and then.
    levels = (ours["pixels"] - pixels).abs() * 255 * torch.tensor(processor.image_std).view(3, 1, 1)
    print("levels", levels.amax((1, 2, 3)), levels.mean((1, 2, 3)))
    assert levels.max() < 2.01 and levels.mean() < 0.02
    theirs = embedded(pixels)
    print((ours["embeddings"] * theirs).sum(1), (ours["cached"] * theirs).sum(1))
    assert (ours["embeddings"] * theirs).sum(1).min() > 0.9999
    # A large training image is first reduced as it is decoded.
    assert (ours["cached"] * theirs).sum(1).min() > 0.995


def assert_tells_copies(subject, originals, tmp_path):
    photos = photos_of(subject)
    stranger = photos_of(SUBJECTS[SUBJECTS.index(subject) - 1])[0]
    for index in originals:
        copies = [changed(photos[index], change, tmp_path) for change in CHANGES]
        found = ask("scores", photos, previews=[photos[index], *copies])
        assert found["copied"].tolist() == [index] * (1 + len(CHANGES))
        others = photos[:index] + photos[index + 1 :]
        unseen = ask("scores", others, previews=[photos[index], stranger])
        assert unseen["copied"].tolist() == [-1, -1]
        print(subject, index, unseen["likeness"].tolist())
        assert unseen["likeness"][0] > unseen["likeness"][1] + 0.2


def test_a_training_photo_is_a_copy_however_changed_and_another_of_its_subject_is_none(tmp_path):
    # The next photo has the same wall and the same blossom.
    assert_tells_copies("dog", [2], tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("subject", SUBJECTS)
def test_every_photo_is_told_from_the_others(subject, tmp_path):
    assert_tells_copies(subject, range(len(photos_of(subject))), tmp_path)


def test_drawings_that_share_a_layout_are_no_copies_of_each_other():
    # The robot is the same drawing in all of them, so only its scene tells them apart.
    meadows = [robot for robot in ROBOTS if "meadow" in robot.name]
    others = [robot for robot in ROBOTS if robot not in meadows]
    assert ask("scores", others, previews=[others[3], *meadows])["copied"].tolist() == [3, -1, -1, -1]


def test_cropped_duplicates_are_found_among_photos_and_none_among_the_demos_drawings(tmp_path):
    photos = photos_of("dog")
    copies = [changed(photos[2], "cropped", tmp_path), changed(photos[4], "cropped_and_mirrored", tmp_path)]
    found = ask("duplicates", [*copies, *photos, *ROBOTS])["original"].tolist()
    assert found == [4, 6] + [-1] * (len(photos) + len(ROBOTS))
