"""One gated delta-net against transformers' own, which is given each text singly."""

import copy

import pytest
import torch
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5GatedDeltaNet, Qwen3_5TextConfig

from tests.support.compare import DTYPES, assert_close
from tests.support.programs import probe

WIDTH = 48
# Key heads, value heads, their widths, and taps. The CPU's kernel leaves the last to LibTorch.
SIZES = {
    "real heads": (2, 2, 128, 128, 4),
    "shared keys": (2, 6, 16, 24, 4),
    "other taps": (1, 2, 32, 8, 6),
    "plain": (2, 4, 12, 10, 4),
}
# Shorter than the convolution, empty, and on either side of the chunks' borders.
LENGTHS = [1, 2, 0, 3, 32, 33, 64, 150, 0]
# Of each head's decay. The strongest leave less than fp32 can hold.
RATES = {"weak": (0.001, 0.1), "strong": (2, 200)}


def their_net(sizes, decay="weak"):
    torch.manual_seed(0)
    keys = ("num_key_heads", "num_value_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim")
    linear = {f"linear_{key}": size for key, size in zip(keys, sizes, strict=True)}
    net = Qwen3_5GatedDeltaNet(Qwen3_5TextConfig(hidden_size=WIDTH, **linear), 0)
    with torch.no_grad():
        net.A_log.copy_(torch.linspace(*torch.tensor(RATES[decay]).log(), sizes[1]))
        net.dt_bias.normal_()
        net.norm.weight.normal_(1, 0.3)
        net.in_proj_b.weight.mul_(4)
    return net


def their_results(net, rows, gradient, dtype=torch.float32):
    net, rows = copy.deepcopy(net).to(dtype), rows.clone().requires_grad_()
    output = torch.cat([net(text[None].to(dtype))[0] for text in rows.split(LENGTHS) if len(text)])
    output.backward(gradient.to(dtype))
    gradients = {name: weight.grad for name, weight in net.named_parameters() if name.startswith("in_proj")}
    return gradients | {"output": output.detach(), "input": rows.grad}


def our_results(net, sizes, rows, gradient, **request):
    inputs = net.state_dict() | {"input": rows, "gradient": gradient}
    return probe("whole", inputs, "delta-probe", sizes=sizes, lengths=LENGTHS, **request)


def rows_and_gradient():
    return torch.randn(sum(LENGTHS), WIDTH), torch.randn(sum(LENGTHS), WIDTH)


@pytest.mark.parametrize("decay", RATES)
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_outputs_and_gradients_of_packed_texts(sizes, decay):
    net, tensors = their_net(sizes, decay), rows_and_gradient()
    assert_close(our_results(net, sizes, *tensors), their_results(net, *tensors))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_errs_at_most_twice_as_much_as_theirs(precision):
    sizes = SIZES["shared keys"]
    net, tensors = their_net(sizes), rows_and_gradient()
    ours = our_results(net, sizes, *tensors, precision=precision)
    assert_close(ours, their_results(net, *tensors), their_results(net, *tensors, DTYPES[precision]))


@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_a_text_in_pieces_gives_what_it_gives_whole(sizes):
    pieces = [1, 1, 2, 70, 1, 33, 1, 1]
    net, rows = their_net(sizes), torch.randn(sum(pieces), WIDTH)
    ours = probe("stepwise", net.state_dict() | {"input": rows}, "delta-probe", sizes=sizes, lengths=pieces)
    assert_close(ours, {"output": net(rows[None])[0].detach()})
