import pytest
import torch
import torch.nn.functional as F
from support.conversions import assert_same, scripted, to_paddle, traced

REDUCTIONS = ("none", "mean", "sum")


def each(loss, *variants):
    """Every reduction of the loss, with each set of options."""
    return lambda *args: tuple(
        loss(*args, reduction=reduction, **options)
        for options in variants or [{}]
        for reduction in REDUCTIONS
    )


def check(function, *calls):
    """Values on every call, and the gradient of the first argument on the first."""
    model = traced(function, *calls).model
    theirs, ours = [x.clone() for x in calls[0]], to_paddle(calls[0])
    theirs[0].requires_grad, ours[0].stop_gradient = True, False
    for results in (function(*theirs), model(*ours)):
        sum(result.sum() for result in results).backward()
    assert_same(ours[0].grad, theirs[0].grad)


def pairs(make=torch.randn):
    shapes = [3, 4], [], [0, 4]
    plain = [(make(shape), make(shape)) for shape in shapes]
    wide = tuple(make(4, 6).double()[:, ::2].t() for _ in range(2))
    return [*plain, wide, (make(5).half(), make(5).half())]


def signs(*shape):
    return torch.randint(2, shape) * 2.0 - 1


@pytest.mark.parametrize(
    "function",
    [
        each(F.mse_loss),
        each(F.l1_loss),
        each(F.smooth_l1_loss, {}, {"beta": 0.3}),
        each(F.huber_loss, {}, {"delta": 0.3}),
        each(F.soft_margin_loss),
        each(F.kl_div, {"log_target": True}),
        each(F.binary_cross_entropy_with_logits),
    ],
)
def test_elementwise_losses(function):
    check(function, *pairs())


def test_losses_on_probabilities():
    def function(x, target):
        return (
            *each(F.binary_cross_entropy)(x, target),
            torch.ops.aten.binary_cross_entropy(x, target, target),
            *each(F.kl_div)(x, target),
            *each(F.poisson_nll_loss, {"full": True}, {"log_input": False})(
                x, target * 4
            ),
            F.binary_cross_entropy_with_logits(x * 200, target, target, None, None),
            F.binary_cross_entropy_with_logits(x, target, pos_weight=target * 3),
        )

    ends = torch.tensor([0.0, 1, 0, 1, 1e-20]), torch.tensor([0.0, 1, 1, 0, 1])
    check(function, *pairs(torch.rand)[:4], ends)


def test_integer_operands():
    def function(x, y):
        return F.l1_loss(x, y, reduction="none"), F.mse_loss(x.float(), y)

    traced(function, (torch.arange(6), torch.arange(6).flip(0)))


def class_losses(x, target, weight):
    weights = {}, {"weight": weight, "ignore_index": 1}
    smooth = [{**options, "label_smoothing": 0.2} for options in weights]
    return (
        *each(F.nll_loss, *weights)(x, target),
        *each(F.cross_entropy, *weights, *smooth)(x, target),
    )


def test_class_losses_with_ignored_targets_and_far_logits():
    weight, target = torch.rand(4), torch.tensor([0, 1, 3, 2, 1])
    check(
        class_losses,
        (torch.randn(5, 4), target, weight),
        (torch.randn(4, 5).t() * 200, target, weight),
        (torch.randn(5, 4), torch.ones(5).long(), weight),
        (torch.randn(0, 4), target[:0], weight),
        (torch.randn(4), target[2], weight),
        (
            torch.randn(2, 4, 3, 2).double(),
            torch.randint(4, (2, 3, 2)),
            weight.double(),
        ),
    )


def test_cross_entropy_with_probabilities():
    def function(x, target, weight):
        options = {}, {"weight": weight, "label_smoothing": 0.1}
        return each(F.cross_entropy, *options)(x, target)

    shapes = [3, 4], [4], [2, 4, 3]
    check(function, *((torch.randn(s), torch.rand(s), torch.rand(4)) for s in shapes))


def test_nll_loss_gives_its_total_weight():
    def function(x, target, weight):
        forward = torch.ops.aten.nll_loss_forward
        return *forward(x, target, weight, 0, 2), *forward(x, target, weight, 1, 2)

    traced(function, (torch.randn(3, 4), torch.tensor([0, 2, 3]), torch.rand(4)))


def test_margin_and_embedding_losses():
    def function(a, b, c, sign):
        return (
            *each(F.cosine_embedding_loss, {"margin": -0.2})(a, b, sign),
            *each(F.triplet_margin_loss, {}, {"p": 1, "swap": True})(a, b, c),
            *each(F.hinge_embedding_loss, {"margin": 0.5})(a.sum(-1), sign),
            *each(F.margin_ranking_loss, {"margin": 0.5})(a.sum(-1), b.sum(-1), sign),
        )

    check(function, (*torch.randn(3, 6, 4), signs(6)), (*torch.randn(3, 4), signs()))


def test_multi_class_margin_losses():
    def function(x, target, labels, weight):
        options = {}, {"p": 2, "margin": 0.5, "weight": weight}
        return (
            *each(F.multi_margin_loss, *options)(x, target),
            *each(F.multilabel_margin_loss)(x, labels),
        )

    labels = torch.tensor([[3, 0, -1, 1], [-1, 2, 2, 0], [1, 1, 2, 0]])
    target, weight = torch.tensor([0, 3, 1]), torch.rand(4)
    check(
        function,
        (torch.randn(3, 4), target, labels, weight),
        (torch.randn(4), target[1], labels[0], weight),
        (torch.randn(4), target[:1], labels[0], weight),
    )


def test_ctc_loss():
    def function(x, targets, times, lengths):
        loss = each(F.ctc_loss, {}, {"blank": 4, "zero_infinity": True})
        return loss(x.log_softmax(-1), targets, times, lengths)

    x, targets = torch.randn(7, 3, 5), torch.tensor([[1, 1, 2], [3, 2, 3], [2, 1, 1]])
    times, lengths = torch.tensor([7, 5, 4]), torch.tensor([3, 2, 0])
    check(
        function,
        (x, targets, times, lengths),
        (x, targets.flatten()[:5], times, lengths),
        (x, targets, torch.tensor([3, 1, 0]), lengths),
        (x[:, 0], targets[0], times[0], lengths[0]),
    )


def test_reduction_chosen_at_run_time():
    def function(x, y, reduction: str):
        return F.mse_loss(x, y, reduction=reduction)

    scripted(function, *((*pairs()[0], reduction) for reduction in REDUCTIONS))
