import numpy as np
import paddle
import pytest
import torch
from support.conversions import to_paddle
from support.tensor_formulas import check_all, methods, split

SAMPLERS = split("""
    torch.rand(a.shape); torch.randn(a.shape, dtype=torch.double); torch.rand_like(a)
    torch.randn_like(a); torch.randint(5, a.shape); torch.randint(-3, 1 << 40, a.shape)
    torch.randint_like(a, 2, 6); torch.randperm(a.numel()); torch.normal(a, 2.0)
    torch.normal(1.0, a); torch.normal(a, a[:1]); torch.normal(1.0, 3.0, a.shape)
    a.clone().normal_(1.0, 3.0); a.clone().uniform_(-1.0, 3.0); torch.bernoulli(a)
    a.clone().bernoulli_(0.2); a.long().bernoulli_(a); a.clone().exponential_(2.0)
    a.clone().cauchy_(1.0, 2.0); a.clone().log_normal_(0.5, 0.3); a.long().geometric_(0.3)
    a.clone().random_(2, 9); a.long().random_(7); a.int().random_(); a.long().random_()
    a.clone().random_(); torch.poisson(a * 9); torch._standard_gamma(a * 3)
    torch._sample_dirichlet(a); torch.binomial(torch.full_like(a, 9), a)
    torch.multinomial(a, 3); torch.multinomial(a, 20, True); torch.dropout(a, 0.3, True)
    torch.dropout(a, 0.3, a.dim() > 1); torch.feature_dropout(a, 0.3, True)
    torch.alpha_dropout(a, 0.3, True); torch.feature_alpha_dropout(a, 0.3, True)
    torch.native_dropout(a, 0.3, True)[0]; torch.native_dropout(a, 0.3, None)[1]
""")


@pytest.fixture(scope="module")
def converted():
    return methods([f"return {sampler}" for sampler in SAMPLERS], "a")


def distance(first, second):
    """The Kolmogorov-Smirnov statistic, on values rounded to hide the last digits."""
    first, second = (
        np.sort(v.astype("float64").round(3), None) for v in (first, second)
    )
    points = np.concatenate([first, second])
    shares = [np.searchsorted(v, points, "right") / v.size for v in (first, second)]
    return np.abs(shares[0] - shares[1]).max()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("index", range(len(SAMPLERS)), ids=SAMPLERS)
def test_shape_dtype_and_distribution(converted, index, dtype):
    a = torch.tensor([0.1, 0.2, 0.4, 0.9], dtype=dtype).repeat(2500, 1)
    with torch.jit.optimized_execution(False):
        want = getattr(converted.reference, f"f{index}")(a).numpy()
    got = getattr(converted.model, f"f{index}")(to_paddle(a)).numpy()
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert distance(got, want) < 0.03


def test_dropout_that_is_off_or_certain():
    kinds = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
    formulas = ";".join(
        f"torch.{kind}(a, p, train)" for kind in (*kinds, "native_dropout")
    )
    x = torch.rand(2, 3, 4).transpose(0, 2)
    calls = [(x, 0.5, False), (x, 0.0, True), (x, 1.0, True)]
    check_all(formulas, calls, "a, p: float, train: bool")


def test_the_backward_of_dropout():
    formula = "torch.ops.aten.native_dropout_backward(a, a > 0, 1.25)"
    check_all(formula, [(torch.randn(3, 4),), (torch.randn(3).double(),)])


def test_feature_dropout_takes_whole_channels():
    kinds = ("feature_dropout", "feature_alpha_dropout")
    model = methods([f"return torch.{k}(a, 0.5, True)" for k in kinds], "a").model
    for drop in (model.f0, model.f1):
        result = drop(paddle.ones([8, 8, 3, 2])).numpy()
        assert (result == result[:, :, :1, :1]).all()
        assert len(np.unique(result)) == 2
