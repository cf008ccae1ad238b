"""Trace an entry of PyTorch's OpInfo table on samples spread over its own."""

import contextlib
import re

import pytest
import torch
from torch.utils import _pytree as pytree

from support.conversions import save
from x2gen import ConversionError

SAMPLES = 8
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


def has_one_answer(info, reference):
    nodes = list(reference.inlined_graph.nodes())
    is_open = any(node.isNondeterministic() or "empty" in node.kind() for node in nodes)
    return not (is_open or info.name in NOT_UNIQUE)


def expected_failures(name):
    for reason, pattern in REFUSALS.items():
        if re.fullmatch(pattern, name):
            yield pytest.mark.xfail(reason=reason, raises=ConversionError, strict=True)
