"""A second derivative of each operator in OpInfo is PyTorch's, or asking for it raises."""

import paddle
import pytest
import torch
from support.conversions import assert_same, convert_file, to_paddle
from support.opinfo import expected_failures, has_one_answer, traced_file
from torch.testing._internal.common_methods_invocations import op_db

from x2gen.runtime.autograd import grad

pytestmark = [pytest.mark.sweep, pytest.mark.filterwarnings("ignore")]

OPERATORS = [
    pytest.param(info, id=info.full_name)
    for info in op_db
    if info.supports_autograd and info.supports_gradgrad
    if torch.float64 in info.supported_dtypes("cpu")
    if not any(expected_failures(info.full_name))
]


def derivatives(results, inputs, differentiate, adopt):
    """The first and then the second, of one random function of the results."""
    generator = torch.Generator().manual_seed(0)

    def noise(x):
        return adopt(torch.randn(list(x.shape), generator=generator).double())

    def slopes(loss, **options):
        found = differentiate([loss], inputs, allow_unused=True, **options)
        return [noise(x) * 0 if s is None else s for s, x in zip(found, inputs)]

    zero = sum(x[None][:0].sum() for x in inputs)  # so that each loss has a graph
    loss = sum(((y * (noise(y) + y * noise(y))).sum() for y in results), zero)
    yield (first := slopes(loss, create_graph=True))
    generator.manual_seed(1)
    yield slopes(sum(((slope * noise(slope)).sum() for slope in first), zero))


@pytest.mark.parametrize("info", OPERATORS)
def test_operator(info):
    path, model = traced_file(info, torch.float64)
    converted = convert_file(path)
    theirs, ours = [x.clone() for x in model.inputs], to_paddle(model.inputs)
    trained = [n for n in model.trained if theirs[n].numel()]
    for n in trained:
        theirs[n].requires_grad, ours[n].stop_gradient = True, False
    if not trained or not has_one_answer(info, converted.reference):
        pytest.skip("it has no one gradient")
    try:
        with torch.jit.optimized_execution(False):
            results = converted.reference(*[x.clone() for x in theirs])
        kept = [n for n, y in enumerate(results) if has_gradient(y)]
        given = [results[n] for n in kept], [theirs[n] for n in trained]
        wanted = list(derivatives(*given, torch.autograd.grad, lambda x: x))
    except RuntimeError:
        pytest.skip("PyTorch has no second derivative for these samples")
    results = converted.model(*[x.clone() for x in ours])
    given = [results[n] for n in kept], [ours[n] for n in trained]
    found = derivatives(*given, grad, to_paddle)
    assert_same_where_defined(next(found), wanted[0], "first")
    try:
        second = next(found)
    except (OSError, RuntimeError, SystemError, ValueError) as error:
        pytest.skip(f"it raises: {error}")
    assert_same_where_defined(second, wanted[1], "second")


def has_gradient(y):
    return y.requires_grad and y.dtype == torch.float64 and y.numel()


def assert_same_where_defined(found, wanted, order):
    for got, want in zip(found, wanted):
        defined = want.isfinite()
        got = paddle.where(to_paddle(defined), got, paddle.zeros_like(got))
        assert_same(got, want.where(defined, 0), 3e-3, f"{order} derivative")
