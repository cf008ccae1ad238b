"""Every operator in PyTorch's OpInfo table, traced on samples spread over the table's.

Each sample is computed twice: from the model's inputs, of which the converter knows
nothing, and from buffers, whose dtype and rank let it choose Paddle's own calls. The
inputs are then given again with gaps in memory, and last the gradients are compared.
"""

import contextlib
import copy
import re

import paddle
import pytest
import torch
from support.conversions import assert_same, convert_file, save, to_paddle
from support.gradients import counterparts, same_backward
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from x2gen import ConversionError

pytestmark = pytest.mark.filterwarnings("ignore")

DTYPES = ("float32", "int64", "bool")
SAMPLES, QUICK_STEP, TOLERANCE = 8, 10, 3e-4
REFUSALS = {
    "Paddle has no such function": r"special\.(airy|zeta|.*bessel_[jyk]|.*polyn).*",
    "Paddle has no such factorisation": r"geqrf|linalg\.ldl_.*",
    "it is a backward kernel that few files hold": r".*_backward(?<!dropout_backward)",
    "it is private to PyTorch": r"_segment_reduce.*|hash_tensor",
    "it writes running statistics in place": r"_native_batch_norm_legit|_batch_norm_with_update",
    "sparse and complex32 tensors are not supported": r"to_sparse|chalf",
    "a stored tensor's layout may differ in Paddle": r"as_strided(_copy|_scatter)?",
}
# A sign or an order is free. The operators' own tests compare what the factors give.
NOT_UNIQUE = "svd linalg.svd linalg.eig linalg.eigvals linalg.eigh".split()
# For a single element the gradient is 0, and PyTorch's is 1e-4 off in float32.
ROUNDS_GRADIENTS = ["nn.functional.layer_norm"]


def is_tensor(value):
    return isinstance(value, torch.Tensor)


class Calls(torch.nn.Module):
    def __init__(self, function, samples):
        super().__init__()
        self.function = function
        self.calls = [
            ((sample.input, *sample.args), sample.kwargs) for sample in samples
        ]
        given = list(filter(is_tensor, pytree.tree_leaves(self.calls)))
        self.trained = [index for index, x in enumerate(given) if x.requires_grad]
        self.inputs = tuple(
            x.detach().clone(memory_format=torch.contiguous_format) for x in given
        )
        for index, x in enumerate(self.inputs):
            self.register_buffer(f"known{index}", x.clone())

    def forward(self, *inputs):
        tensors = iter([*inputs, *self.buffers()])
        calls = pytree.tree_map_only(
            torch.Tensor, lambda _: next(tensors), self.calls * 2
        )
        results = [self.function(*args, **kwargs) for args, kwargs in calls]
        return tuple(filter(is_tensor, pytree.tree_leaves(results)))


def traced_file(info, dtype):
    """The file and the model, if PyTorch can save the operator and run what it saved."""
    has_gradient = info.supports_autograd and dtype.is_floating_point
    samples = list(info.sample_inputs("cpu", dtype, requires_grad=has_gradient))
    picks = torch.randperm(len(samples), generator=torch.Generator().manual_seed(0))
    with contextlib.suppress(RuntimeError, TypeError, AssertionError):
        model = Calls(info.op, [samples[index] for index in picks[:SAMPLES]])
        if results(torch.jit.load(path := save(model, model.inputs)), model.inputs):
            return path, model
    pytest.skip("PyTorch saves no trace of it that gives a tensor")


def results(reference, inputs):
    with torch.no_grad(), torch.jit.optimized_execution(False):
        return reference(*[x.clone() for x in inputs])


def with_gaps(x):
    """The same values, with the axes reversed in memory and every other place unused."""
    order = list(reversed(range(x.ndim)))
    return torch.stack([x.permute(order)] * 2, -1)[..., 0].permute(order)


def has_one_answer(info, reference):
    nodes = list(reference.inlined_graph.nodes())
    is_open = any(node.isNondeterministic() or "empty" in node.kind() for node in nodes)
    return not (is_open or info.name in NOT_UNIQUE)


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


def expected_failures(name):
    for reason, pattern in REFUSALS.items():
        if re.fullmatch(pattern, name):
            yield pytest.mark.xfail(reason=reason, raises=ConversionError, strict=True)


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
