"""Every operator in PyTorch's OpInfo table, traced on samples spread over the table's.

Each sample is computed twice: from the model's inputs, of which the converter knows
nothing, and from buffers, whose dtype and rank let it choose Paddle's own calls. The
inputs are then given again with gaps in memory, and last the gradients are compared.
"""

import copy

import paddle
import pytest
import torch
from support.conversions import assert_same, convert_file, to_paddle
from support.gradients import counterparts, same_backward
from support.opinfo import expected_failures, has_one_answer, results, traced_file
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = ("float32", "int64", "bool")
QUICK_STEP, TOLERANCE = 10, 3e-4
# For a single element the gradient is 0, and PyTorch's is 1e-4 off in float32.
ROUNDS_GRADIENTS = ["nn.functional.layer_norm"]


def with_gaps(x):
    """The same values, with the axes reversed in memory and every other place unused."""
    order = list(reversed(range(x.ndim)))
    return torch.stack([x.permute(order)] * 2, -1)[..., 0].permute(order)


def accepts(function, *args):
    """A view may need dense memory, and some operators have no derivative."""
    try:
        with torch.jit.optimized_execution(False):
            function(*args)
    except RuntimeError:
        return False
    return True


def differentiate(reference, model):
    inputs = [
        x.clone().requires_grad_(n in model.trained) for n, x in enumerate(model.inputs)
    ]
    results = reference(*[x.clone() for x in inputs])
    sum(y.abs().sum() for y in results).backward()


def in_float64(model):
    def function(*args, **kwargs):
        args, kwargs = pytree.tree_map_only(
            torch.Tensor, torch.Tensor.double, (args, kwargs)
        )
        return model.function(*args, **kwargs).float()

    precise = copy.copy(model)
    precise.function = function
    return precise


def check_gradients(converted, model, original):
    if not accepts(differentiate, torch.jit.load(converted.path), model):
        return
    keys = {f"known{index}" for index in model.trained}
    for key, theirs, ours, _ in counterparts(converted, original):
        if key in keys:
            theirs.requires_grad, ours.stop_gradient = True, False
    same_backward(converted, *model.inputs, original=original, to_inputs=model.trained)


def check(info, dtype):
    path, model = traced_file(info, dtype)
    converted, inputs = convert_file(path), model.inputs
    if not has_one_answer(info, converted.reference):
        got = converted.model(*to_paddle(inputs))
        want = results(converted.reference, inputs)
        assert_same(
            tuple(map(paddle.zeros_like, got)), tuple(map(torch.zeros_like, want))
        )
        return
    converted.check(inputs, tolerance=TOLERANCE)
    if accepts(torch.jit.load(path), *map(with_gaps, inputs)):
        converted.check(tuple(map(with_gaps, inputs)), tolerance=TOLERANCE)
    if model.trained:
        rounds = info.name in ROUNDS_GRADIENTS
        original = in_float64(model) if rounds else converted.reference
        check_gradients(converted, model, original)


def cases():
    """The quick part takes every few operators, each in one dtype."""
    for turn, name in enumerate(DTYPES):
        dtype = getattr(torch, name)
        for index, info in enumerate(op_db):
            if dtype in info.supported_dtypes("cpu"):
                label = f"{name}-{info.full_name}"
                marks = list(expected_failures(info.full_name))
                if index % QUICK_STEP != turn:
                    marks.append(pytest.mark.sweep)
                yield pytest.param(info, dtype, id=label, marks=marks)


@pytest.mark.parametrize(("info", "dtype"), list(cases()))
def test_operator(info, dtype):
    check(info, dtype)
