"""Inputs and checks for the operators that move elements."""

import math

import paddle
import torch

from support.conversions import assert_same, from_text, scripted, to_paddle
from x2gen.deploy.worker.loops import safe_loops
from x2gen.deploy.worker.predictor import create_predictor

DTYPES = [
    torch.bool,
    torch.uint8,
    torch.int8,
    torch.int16,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
    torch.complex64,
]


def numbered(*shape, dtype=torch.float32):
    """Every element differs, so that a misplaced one shows."""
    values = torch.randperm(math.prod(shape)).reshape(shape)
    return values % 2 == 0 if dtype == torch.bool else values.to(dtype)


def layouts(*shape, dtype=torch.float32):
    """A contiguous, a transposed and a sliced tensor."""
    transposed = numbered(*shape[::-1], dtype=dtype).permute(*range(len(shape))[::-1])
    sliced = numbered(*shape[:-1], shape[-1] + 1, dtype=dtype)[..., 1:]
    return [numbered(*shape, dtype=dtype), transposed, sliced]


def together(parameters, *lines):
    """One converted function that returns every `;`-separated expression."""
    results = ", ".join(lines).replace(";", ",")
    return scripted(from_text(f"def f({parameters}):\n    return ({results},)\n"))


def same_gradients(converted, *args):
    theirs = [x.clone().requires_grad_(x.is_floating_point()) for x in args]
    ours = to_paddle(list(args))
    for x, reference in zip(ours, theirs):
        x.stop_gradient = not reference.requires_grad
    for position, want in enumerate(converted.reference(*theirs)):
        weights = torch.randn(want.shape, dtype=want.dtype)
        free = [i for i, x in enumerate(theirs) if x.requires_grad]
        expected = torch.autograd.grad(
            want, [theirs[i] for i in free], weights, True, allow_unused=True
        )
        loss = (converted.model(*ours)[position] * to_paddle(weights)).sum()
        found = paddle.grad(loss, [ours[i] for i in free], allow_unused=True)
        for got, gradient in zip(found, expected):
            if gradient is not None:
                assert_same(got, gradient, at=f"gradient of result {position}")


def _saved_static(converted, example):
    """With every first axis free. Returns the files' prefix."""
    spec = [
        paddle.static.InputSpec([None, *x.shape[1:]], x.dtype)
        for x in to_paddle(example)
    ]
    prefix = str(converted.folder / "static")
    static = paddle.jit.to_static(converted.model, input_spec=spec, full_graph=True)
    with safe_loops():
        paddle.jit.save(static, prefix)
    return prefix


def _same_results(run, converted, calls):
    for call in calls:
        got = paddle.utils.flatten(run(*to_paddle(call)))
        assert_same(got, paddle.utils.flatten(converted.reference(*call)))


def same_when_static(converted, *calls):
    _same_results(paddle.jit.load(_saved_static(converted, calls[0])), converted, calls)


def same_in_the_predictor(converted, *calls, as_documented=False):
    """Only the documented settings stop it from writing into an input that is read later."""
    prefix = _saved_static(converted, calls[0])
    if as_documented:
        predictor = create_predictor(prefix)
    else:
        config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
        config.disable_glog_info()
        predictor = paddle.inference.create_predictor(config)
    _same_results(lambda *args: predictor.run(list(args)), converted, calls)
