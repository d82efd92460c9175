"""Preference pairs are replayed as other texts are, and their figures come back with no wait."""

import math

import pytest

from tests.simulated.test_tasks_on_the_gpu import exported, figures
from tests.simulated.test_text_on_the_gpu import QUIET, assert_only_replays
from tests.support.compare import FP32_TOLERANCE, relative_error
from tests.support.pairs import pair_project
from tests.support.programs import events_of


@pytest.mark.parametrize(
    "own", [{"train__batch_size": 4}, {"train__pack": True, "train__sequence_length": 140}]
)
def test_padded_and_replayed_pairs_train_as_on_the_cpu(tiny_text, tmp_path, gpu, own):
    model = tiny_text("smollm")
    model.with_lora().save_pretrained(tmp_path / "start")
    settings = QUIET | own | {"precision__base": "fp32", "adapter__init_from": tmp_path / "start"}
    project = pair_project(tmp_path / "pairs", model.folder, **settings)
    replayed = project.train()
    assert_only_replays(gpu)
    plain = project.train(train__device="cpu", output__name="plain")
    for field in ("loss", "gradient_norm", "margin", "win_rate", "chosen_reward", "rejected_reward"):
        assert relative_error(*(figures(run, "step", field) for run in (replayed, plain))) < FP32_TOLERANCE
    assert relative_error(exported(replayed), exported(plain)) < FP32_TOLERANCE


@pytest.mark.parametrize(
    "own", [{"precision__base": "bf16"}, {"precision__base": "nf4", "train__offload": "on"}]
)
def test_the_first_loss_is_ln_2_and_the_forecast_holds(tiny_text, tmp_path, gpu, own):
    project = pair_project(tmp_path, tiny_text("smollm").folder, train__batch_size=3, **own)
    events = project.train(train__steps=4, validation__share=0.2)
    assert events_of("step", events)[0]["loss"] == pytest.approx(math.log(2), abs=1e-6)
    assert gpu.peak() == pytest.approx(events_of("started", events)[0]["forecast_bytes"], rel=0.15)
