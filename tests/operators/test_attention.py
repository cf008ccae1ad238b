import paddle
import pytest
import torch
import torch.nn.functional as F
from support.conversions import assert_same, scripted, to_paddle, traced


class Attention(torch.nn.Module):
    def forward(
        self,
        q,
        k,
        v,
        mask: torch.Tensor | None = None,
        causal: bool = False,
        scale: float | None = None,
        grouped: bool = False,
        dropout: float = 0.0,
    ):
        return F.scaled_dot_product_attention(
            q, k, v, mask, dropout, causal, scale=scale, enable_gqa=grouped
        )


attend = Attention()


@pytest.fixture(scope="module")
def attention():
    return scripted(attend)


def heads(keys=6, count=4, dtype=torch.float32):
    shapes = (2, 4, 5, 8), (2, count, keys, 8), (2, count, keys, 3)
    return tuple(torch.randn(shape).to(dtype) for shape in shapes)


def test_layouts_and_dtypes(attention):
    attention.check(
        heads(),
        heads(keys=0),
        tuple(x[0, 0] for x in heads()),
        tuple(x.mT.contiguous().mT for x in heads()),
        (*heads(), None, False, 0.3),
        (*heads(count=2), None, False, None, True),
        *(heads(dtype=d) for d in (torch.float64, torch.float16, torch.bfloat16)),
    )


@pytest.mark.parametrize("keys", [2, 6, 56])
def test_a_fully_masked_row_gives_zeros(attention, keys):
    mask = torch.rand(2, 1, 5, keys) > 0.3
    mask[0, 0, 2] = False
    added = torch.randn(mask.shape).masked_fill(~mask, -torch.inf)
    lowest = torch.zeros(mask.shape).masked_fill(~mask, torch.finfo().min)
    attention.check(*((*heads(keys), m) for m in (mask, mask[0, 0], added, lowest)))


def test_the_lowest_double_hides_no_whole_row(attention):
    mask = torch.full((5, 6), torch.finfo(torch.float64).min, dtype=torch.float64)
    mask[0], mask[1, :3] = -torch.inf, 0
    attention.check((*heads(dtype=torch.float64), mask))


def test_causal_with_large_scores(attention):
    q, k, v = heads()
    q, k = (q * 60).round(), (k * 60).round()  # whole scores have no rounding error
    attention.check((q, k, v, None, True, 1.0), (*heads(keys=3), None, True))


def test_gradient_under_a_fully_masked_row(attention):
    mask = torch.rand(5, 2) > 0.3
    mask[1] = False
    theirs = heads(keys=2)
    ours = to_paddle(theirs)
    for a, b in zip(theirs, ours):
        a.requires_grad, b.stop_gradient = True, False
    attend(*theirs, mask).square().sum().backward()
    attention.model(*ours, to_paddle(mask)).square().sum().backward()
    assert_same([x.grad for x in ours], [x.grad for x in theirs])


def test_dropout_drops_weights_and_keeps_the_mean(attention):
    q, k, v = paddle.zeros([400, 4]), paddle.zeros([50, 4]), paddle.eye(50)
    weights = attention.model(q, k, v, dropout=0.25).numpy()
    assert (weights == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert weights.sum(-1).mean() == pytest.approx(1, abs=0.03)


def test_flash_kernel():
    def flash(q, k, v, mask):
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        return *kernel(q, k, v, 0.0, True), *kernel(q, k, v, attn_mask=mask, scale=0.2)

    q, k, _ = heads()
    mask = torch.randn(5, 6)
    mask[1] = -torch.inf
    traced(flash, (q, k, k * 2, mask))


def test_static_graph_with_free_batch_and_length(attention):
    class Both(paddle.nn.Layer):
        def forward(self, q, mask):
            return attention.model(q, q, q, mask) + attention.model(q, q, q, None, True)

    spec = paddle.static.InputSpec
    specs = [spec([None, 4, None, 8]), spec([None, 1, 1, None], "bool")]
    static = paddle.jit.to_static(Both(), input_spec=specs, full_graph=True)
    q, mask = heads()[0], torch.rand(2, 1, 1, 5) > 0.3
    want = attend(q, q, q, mask) + attend(q, q, q, None, True)
    assert_same(static(*to_paddle((q, mask))), want)
