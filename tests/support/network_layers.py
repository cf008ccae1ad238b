"""Checks for neural-network operators and layers.

The converter writes Paddle's own call where it knows the input's dtype and rank, and a
helper where it does not. These try both.
"""

import copy
from typing import Final, List

import torch
from torch import nn

from support.conversions import convert_file, save
from support.gradients import same_backward
from support.tensor_formulas import check_all, check_formulas, methods, split
from x2gen.ir.dtypes import CODES


def strided(*shape):
    """A contiguous, a transposed and a sliced tensor of normal values."""
    transposed = torch.randn(shape[::-1]).permute(*range(len(shape))[::-1])
    sliced = torch.randn(*shape[:-1], shape[-1] + 1)[..., 1:]
    return [torch.randn(shape), transposed, sliced]


def _spelled_out(text):
    return text.replace("F.", "torch.nn.functional.")


def _settling(parameters, args):
    """Statements that tell the converter the dtype and rank of each argument."""
    return "".join(
        f"{name} = {name}.to({CODES[str(x.dtype).removeprefix('torch.')]})"
        f".permute({[*range(x.ndim)]})\n "
        for name, x in zip(parameters.split(", "), args)
    )


def _kinds(args):
    return [(x.dtype, x.ndim) for x in args]


def check_both(text, calls, parameters="x", tolerance=1e-4):
    """Each formula on each call; again, told the dtypes and ranks of the first."""
    text = _spelled_out(text)
    check_all(text, calls, parameters, tolerance=tolerance)
    alike = [args for args in calls if _kinds(args) == _kinds(calls[0])]
    prologue = _settling(parameters, calls[0])
    untried = check_formulas(text, alike, parameters, prologue, tolerance)
    assert len(untried) < len(split(text))


def check_gradients(text, *args, parameters="x"):
    """Of each formula, with nothing known and with all known."""
    formulas = f"({', '.join(split(_spelled_out(text)))},)"
    body = f"first = {formulas}\n {_settling(parameters, args)}return first, {formulas}"
    converted = methods([body], parameters)
    converted.model.forward = converted.model.f0

    class Original(nn.Module):
        def forward(self, *inputs):
            return converted.reference.f0(*inputs)

    same_backward(converted, *args, original=Original())
    # Some of Paddle's kernels go wrong when only one operand takes a gradient.
    for index in range(len(args)) if len(args) > 1 else ():
        same_backward(converted, *args, original=Original(), to_inputs=[index])


def settled_code(text, *args, parameters="x"):
    body = f"{_settling(parameters, args)}return {_spelled_out(text)}"
    return methods([body], parameters).code


class SideBySide(nn.Module):
    """Gives each layer a copy of one float32 input, whose rank the converter knows."""

    order: Final[List[int]]

    def __init__(self, layers, rank):
        super().__init__()
        self.layers, self.order = nn.ModuleList(layers), list(range(rank))

    def forward(self, x):
        x = x.float().permute(self.order)
        return [layer(x.clone()) for layer in self.layers]


def with_random_state(module):
    """Ones and zeros, as layers start with, would hide a weight that is ignored."""
    with torch.no_grad():
        for tensor in module.state_dict().values():
            if tensor.is_floating_point():
                tensor += torch.rand_like(tensor) / 2
    return module


def check_layers(shape, expected):
    """`expected` pairs each layer with code that must stand for it, or with None."""
    model = SideBySide([layer for layer, _ in expected], len(shape))
    model, inputs = with_random_state(model).eval(), strided(*shape)
    for example in (None, (inputs[0],)):
        converted = convert_file(save(copy.deepcopy(model), example))
        converted.check(*zip(inputs), (torch.randn(1, *shape[1:]),))
        same_backward(converted, inputs[0])
        code = "".join(converted.literal_code.split()).replace(",)", ")")
        for _, text in expected:
            assert text is None or "".join(text.split()) in code, converted.literal_code
