"""The moving average against diffusers' EMAModel, and what a run does with it."""

import torch
from diffusers.training_utils import EMAModel
from safetensors.torch import load_file

from tests.support.compare import relative_error
from tests.support.programs import events_of

DECAY = 0.35  # The ramp reaches it at the fifth update.


def assert_follows_ema_model(project, steps):
    start = project.stored(steps[0], "trainable/")
    reference = EMAModel([torch.zeros_like(tensor) for tensor in start.values()], decay=DECAY)
    for step in steps:
        live, ours = project.stored(step, "trainable/"), project.stored(step, "ema/")
        reference.step([live[name].requires_grad_() for name in start])
        assert ours.keys() == live.keys()
        for name, theirs in zip(start, reference.shadow_params, strict=True):
            assert ours[name].dtype == torch.float32
            assert relative_error(ours[name], theirs) < 1e-6
    assert max(relative_error(ours[name], live[name].detach()) for name in live) > 1e-3


def same(one, other):
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)


def test_the_average_is_that_of_diffusers_and_ignores_skipped_steps(project):
    events = project.train(
        train__ema_decay=DECAY,
        train__steps=12,
        checkpoint__every=1,
        precision__growth_interval=1,
        precision__initial_scale=2**20,
    )
    applied = [event["step"] for event in events_of("step", events) if not event["skipped"]]
    assert 5 < len(applied) < 12
    assert_follows_ema_model(project, applied)


def test_an_average_changes_no_live_weight_and_resumes_exactly(text_project):
    text_project.train(output__name="plain")
    assert text_project.stored(9, "ema/", "plain") == {}
    text_project.train(
        train__ema_decay=DECAY, output__name="straight", preview__every=2, preview__max_tokens=2
    )
    text_project.train("--stop-after", 4, train__ema_decay=DECAY)
    text_project.train("--resume", train__ema_decay=DECAY)
    assert same(
        text_project.stored(9, "trainable/", "straight"), text_project.stored(9, "trainable/", "plain")
    )
    assert same(load_file(text_project.checkpoint(9)), load_file(text_project.checkpoint(9, "straight")))


def test_an_average_can_be_switched_off_and_on_again(text_project):
    text_project.train("--stop-after", 2, train__ema_decay=DECAY)
    text_project.train("--resume", "--stop-after", 4)
    assert text_project.stored(4, "ema/") == {}
    text_project.train("--resume", train__ema_decay=DECAY, checkpoint__every=1)
    assert_follows_ema_model(text_project, range(5, 10))


def test_exports_validation_and_previews_use_the_average_when_asked(text_project):
    def results(name, **settings):
        events = text_project.train(
            output__name=name,
            train__learning_rate=0.02,
            train__schedule="constant",
            validation__share=0.2,
            preview__every=9,
            preview__max_tokens=40,
            preview__temperature=1.0,
            preview__top_p=1.0,
            **settings,
        )
        exported = load_file(text_project.output / name / "adapter_model.safetensors")
        return (
            sorted(tensor.sum().item() for tensor in exported.values()),
            events_of("validation", events)[-1]["loss"],
            events_of("preview", events)[-1]["text"],
        )

    plain = results("plain")
    exported = results("exported", train__ema_decay=0.9, preview__ema=False)
    previewed = results("previewed", train__ema_decay=0.9, output__ema=False)
    assert [ours == theirs for ours, theirs in zip(exported, plain, strict=True)] == [False, False, True]
    assert [ours == theirs for ours, theirs in zip(previewed, plain, strict=True)] == [True, True, False]
    assert exported[0] == sorted(
        one.sum().item() for one in text_project.stored(9, "ema/", "exported").values()
    )
