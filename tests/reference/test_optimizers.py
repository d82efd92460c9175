"""Each optimizer against the library that people know it from, on the same gradients."""

import pytest
import torch
from prodigyopt import Prodigy
from transformers.optimization import Adafactor

from tests.support.compare import FP32_TOLERANCE, assert_close, relative_error
from tests.support.programs import probe

SHAPES = {
    "small": (4, 32),
    "uneven": (13, 333),
    "conv": (16, 48, 3, 3),
    "pointwise": (64, 8, 1, 1),
    "vector": (50,),
}
BETAS, DECAY = (0.8, 0.99), 0.05


def bowls(updates, shapes=SHAPES):
    generator = torch.Generator().manual_seed(0)
    inputs = {}
    for name, shape in shapes.items():
        inputs[name] = torch.randn(shape, generator=generator) * 0.01
        inputs[f"target/{name}"] = torch.randn(shape, generator=generator)
        inputs[f"noise/{name}"] = torch.randn(updates, *shape, generator=generator) * 0.5
    return inputs


def reference_moves(make_optimizer, inputs, rates):
    values = {name: tensor.clone().requires_grad_() for name, tensor in inputs.items() if "/" not in name}
    optimizer = make_optimizer(list(values.values()))
    for update, rate in enumerate(rates):
        optimizer.param_groups[0]["lr"] = rate
        for name, value in values.items():
            value.grad = value.detach() - inputs[f"target/{name}"] + inputs[f"noise/{name}"][update]
        optimizer.step()
    moves = {name: value.detach() - inputs[name] for name, value in values.items()}
    return moves, {name: optimizer.state[value] for name, value in values.items()}


def our_moves(optimizer, inputs, rates, **options):
    result = probe(
        "descend", inputs, optimizer=optimizer, rates=rates, weight_decay=DECAY, betas=BETAS, **options
    )
    return {name: result[name] - inputs[name] for name in inputs if "/" not in name}, result


def adamw(values):
    return torch.optim.AdamW(values, betas=BETAS, weight_decay=DECAY)


def adamw_8bit(values):
    from bitsandbytes.optim import AdamW8bit

    return AdamW8bit(values, betas=BETAS, weight_decay=DECAY)


def adafactor(values):
    return Adafactor(values, lr=1, weight_decay=DECAY, relative_step=False, scale_parameter=False)


def prodigy(values):
    return Prodigy(
        values, betas=BETAS, weight_decay=DECAY, d_coef=2, use_bias_correction=True, safeguard_warmup=True
    )


@pytest.mark.parametrize("reference, peak", [(adamw, 0.01), (adafactor, 0.01), (prodigy, 1)])
def test_forty_updates_with_a_warm_up(reference, peak):
    rates = [peak * min(update / 4, 1) for update in range(40)]
    inputs = bowls(len(rates))
    expected, _ = reference_moves(reference, inputs, rates)
    assert all(move.abs().mean() > 0.05 for move in expected.values())
    assert_close(our_moves(reference.__name__, inputs, rates, d_coef=2)[0], expected)


def test_8_bit_adamw_stores_its_moments_as_bitsandbytes_does():
    inputs = bowls(1)
    _, exact = reference_moves(adamw, inputs, [0.01])
    _, theirs = reference_moves(adamw_8bit, inputs, [0.01])
    _, ours = our_moves("adamw8bit", inputs, [0.01])
    for name in ("uneven", "conv"):
        for moment, number, wide in (("mean", 1, "exp_avg"), ("square", 2, "exp_avg_sq")):
            levels, scales = theirs[name][f"qmap{number}"], theirs[name][f"absmax{number}"]
            assert_close({name: ours[f"state/{name}.{moment}_scales"].flatten()}, {name: scales})
            wanted = exact[name][wide].flatten()
            scale_of_each = scales.repeat_interleave(256)[: len(wanted)]
            our_error, their_error = (
                relative_error(levels[codes.flatten()[: len(wanted)].long()] * scale_of_each, wanted)
                for codes in (ours[f"state/{name}.{moment}_codes"], theirs[name][f"state{number}"])
            )
            assert our_error <= their_error * (1 + FP32_TOLERANCE)


def test_8_bit_adamw_moves_as_bitsandbytes_does():
    """Its CPU code does not always round to the nearest level, so the two agree only within the rounding."""
    rates = [0.01] * 40
    inputs = bowls(len(rates))
    exact, _ = reference_moves(adamw, inputs, rates)
    theirs, _ = reference_moves(adamw_8bit, inputs, rates)
    ours, _ = our_moves("adamw8bit", inputs, rates)
    for name in SHAPES:
        rounding = relative_error(theirs[name], exact[name])
        assert relative_error(ours[name], theirs[name]) <= max(rounding / 4, FP32_TOLERANCE)


def test_8_bit_adamw_treats_a_tensor_alike_however_many_others_there_are():
    inputs = bowls(3, {"a": (1500, 1500), "b": (70, 70), "c": (70, 70)})
    together, _ = our_moves("adamw8bit", inputs, [0.01] * 3)
    alone, _ = our_moves("adamw8bit", {key: inputs[key] for key in inputs if key[-1] == "c"}, [0.01] * 3)
    assert torch.equal(together["c"], alone["c"])
