"""A file holds a custom `autograd.Function` without its backward."""

import paddle
import pytest
import torch
from support.conversions import to_paddle
from support.gradients import same_backward
from support.torch_export import convert_file, export, save
from torch import nn
from torch.utils.checkpoint import checkpoint


class Round(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        rounded = x.round()
        return rounded * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient


class Spike(Round):
    @staticmethod
    def forward(ctx, x):
        return (x > 0).float()


class Reverse(Round):
    @staticmethod
    def forward(ctx, x):
        return x


class Pair(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.sin(), x.argmax()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, gradient, _):
        return gradient


def rounded(x):
    return Round.apply(x)


def reverse(x):
    return Reverse.apply(x)


class Applies(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.Linear(3, 3), nn.Linear(3, 3)
        self.spike = Spike.apply

    def forward(self, x):
        h = self.before(x)
        results = [
            Round.apply(h),
            rounded(h),
            self.spike(h),
            Reverse.apply(h),
            reverse(h),
            Pair.apply(h)[0],
        ]
        return [self.after(result) for result in results], h.tanh()


def converted_from(model, x, gradients=True, **options):
    with torch.set_grad_enabled(gradients):
        return convert_file(save(export(model, (x,), **options))).check((x,))


@pytest.mark.parametrize("options", [{}, {"gradients": False}, {"decompose": True}])
def test_a_gradient_through_one_raises(options):
    x = torch.randn(2, 3)
    converted = converted_from(nn.Sequential(Applies()), x, **options)
    results, beside = converted.model(to_paddle(x))
    before, after = (layer.weight for layer in converted.model.sublayers()[-2:])
    # Decomposing leaves no sign of one that only returns its input, from a helper.
    for result in results[:4] + results[5:] if "decompose" in options else results:
        assert paddle.grad(result, after, retain_graph=True)[0].shape == [3, 3]
        with pytest.raises(OSError, match=r"autograd\.Function"):
            result.sum().backward()
    assert paddle.grad(beside, before)[0].shape == [3, 3]
    assert "autograd.Function" in (converted.folder / "README.md").read_text("utf-8")


def test_a_file_that_does_not_show_one_has_the_files_own_gradient():
    x = torch.randn(2, 3)
    program = export(Applies(), (x,))
    for node in program.graph.nodes:
        for key in ("stack_trace", "torch_fn", "source_fn_stack"):
            node.meta.pop(key, None)
    same_backward(convert_file(save(program)), x)


class Quantiser(nn.Module):
    def forward(self, x):
        return rounded(x)


@pytest.mark.parametrize("gradients", [True, False])
def test_strict_export_shows_one_too(gradients):
    x = torch.randn(2, 3)
    model = nn.Sequential(nn.Linear(3, 3), Quantiser())
    converted = converted_from(model, x, gradients, strict=True)
    with pytest.raises(OSError, match=r"autograd\.Function"):
        converted.model(to_paddle(x)).sum().backward()


def test_a_static_graph_holds_its_forward(tmp_path):
    x = torch.randn(2, 3)
    model = converted_from(nn.Sequential(nn.Linear(3, 3), Quantiser()), x).model
    want = model(to_paddle(x))
    static = paddle.jit.to_static(
        model, [paddle.static.InputSpec([2, 3])], full_graph=True
    )
    paddle.jit.save(static, str(tmp_path / "model"))
    assert paddle.jit.load(str(tmp_path / "model"))(to_paddle(x)).equal_all(want)


@pytest.mark.parametrize("function", [Round, Spike])
def test_a_gradient_through_one_raises_in_a_static_graph(function, capfd):
    class Applied(nn.Module):
        def forward(self, x):
            return function.apply(x)

    x = torch.randn(2, 3)
    model = converted_from(nn.Sequential(nn.Linear(3, 3), Applied()), x).model
    result = paddle.jit.to_static(model.train(), full_graph=True)(to_paddle(x))
    with pytest.raises(ValueError, match="AssertOp"):
        result.sum().backward()
    assert "autograd.Function" in "".join(capfd.readouterr())


class Swish(nn.Module):
    def forward(self, x):
        return x * x.sigmoid()


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.swish = nn.Linear(3, 3), Swish()
        self.chain = nn.Sequential(Swish(), nn.Tanh())

    def forward(self, x):
        x = x.cos()
        return self.chain(self.swish(self.linear(x)))


class Lookalikes(Base):
    def __init__(self):
        super().__init__()
        self.inner = Base()

    def helper(self, x):
        return self.inner.forward(x)

    def forward(self, x):
        x = super().forward(x)
        x = self.swish.forward(x)
        x = self.helper(x).view_as(x)
        with torch.no_grad():
            fixed = Round.apply(self.linear(x))
        return checkpoint(self.swish, x, use_reentrant=False) + fixed


def test_other_methods_named_forward_train():
    x = torch.randn(2, 3)
    same_backward(converted_from(Lookalikes(), x), x)
