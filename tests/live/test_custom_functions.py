"""A live module's custom `autograd.Function`s keep their backward."""

import paddle
import pytest
import torch
from support.command_line import x2gen as command
from support.conversions import assert_same, import_package, new_folder, to_paddle
from support.live import live
from torch import nn
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

import x2gen


class Reverse(Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient * ctx.strength, None


class Round(Function):
    @staticmethod
    def forward(x, limit=1):
        return x.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.limit = inputs[1]

    @staticmethod
    @once_differentiable
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        gradient = gradient.clone()
        gradient[x.abs() > ctx.limit] = 0
        return gradient, None


rounded = Round.apply


class Several(Function):
    """Its gradients are broadcast, None, and for a tensor that stops them."""

    @staticmethod
    def forward(ctx, x, mode, bias, ignored, fixed):
        total, level = x + bias + ignored + fixed, x * 2
        ctx.mark_non_differentiable(level)
        ctx.save_for_backward(total)
        ctx.rows = x.shape[0]
        return total, mode, total, x.argmax(1), level, x.reshape(x.shape[0] * 3)

    @staticmethod
    def backward(ctx, first, _, second, index, level, flat):
        by_x = first * ctx.saved_tensors[0] / ctx.rows + flat.reshape(ctx.rows, 3)
        return by_x, None, 3 * second if ctx.needs_input_grad[2] else None, None, first


class InPlace(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 5


class Reaching(Function):
    """It reads a module, and makes a tensor of its own."""

    @staticmethod
    def forward(ctx, x, module):
        ctx.module = module
        with torch.no_grad():
            return module(x) * torch.tensor([1.0, 2.0, 3.0])

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.module.bias, None


def _several(self, x):
    fixed = torch.ones(3)
    a, mode, b, index, level, flat = Several.apply(
        x, "sum", self.second.bias, x.exp(), fixed
    )
    return a * 2 + b.sin() + level + index[:, None] + flat.reshape(x.shape) * len(mode)


def _in_place(self, x):
    InPlace.apply(x)
    return x


BODIES = {
    "twice": lambda self, x: Reverse.apply(x, 0.5) * Reverse.apply(x.sin(), 0.25),
    "on_a_weight": lambda self, x: x * Reverse.apply(self.second.bias, 2.0),
    "written_after": lambda self, x: rounded(x * 2).add_(rounded(x)).relu_(),
    "several": _several,
    "in_place": _in_place,
    "checkpointed": lambda self, x: checkpoint(
        lambda x: rounded(self.second(x)), x, use_reentrant=True
    ),
    "reaching": lambda self, x: Reaching.apply(x, self.second),
}


class Net(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.first, self.second, self.body = nn.Linear(3, 3), nn.Linear(3, 3), body

    def forward(self, x):
        return self.second(self.body(self, self.first(x)))


def converted(body):
    module, folder = Net(body).eval(), new_folder()
    x2gen.convert(module, folder, (torch.randn(4, 3),))
    return module, import_package(folder).load(), folder


@pytest.mark.parametrize("name", BODIES)
def test_values_and_gradients_agree_at_another_size(name):
    module, model, folder = converted(BODIES[name])
    x = torch.randn(5, 3, requires_grad=True)
    ours = to_paddle(x.detach())
    ours.stop_gradient = False
    want, got = module(x), model(ours)
    want.square().sum().backward()
    got.square().sum().backward()
    assert_same([got, ours.grad], [want, x.grad])
    assert_same(model.second.bias.grad, module.second.bias.grad)
    assert_same(model.first.weight.grad, module.first.weight.grad.T)
    with paddle.no_grad():
        assert_same(model(ours), want)
    count = (folder / "model.py").read_text().count("(paddle.autograd.PyLayer)")
    assert count == 1


class ByMode(Function):
    @staticmethod
    def forward(ctx, x, training):
        ctx.save_for_backward(x)
        ctx.training = training
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        if ctx.saved_tensors[0].requires_grad:
            return gradient.sin() if ctx.training else gradient.cos(), None
        return None, None


def test_each_mode_has_its_own_backward():
    module, model, _ = converted(lambda self, x: ByMode.apply(x, self.training))
    x = torch.randn(5, 3)
    for mode in ("train", "eval"):
        for side, given in ((module, x), (model, to_paddle(x))):
            getattr(side, mode)()
            side(given).sum().backward()
        assert_same(model.first.bias.grad, module.first.bias.grad)


def _with_backward(backward):
    members = {"forward": lambda ctx, x: x * 2, "backward": backward}
    return type("Odd", (Function,), {k: staticmethod(v) for k, v in members.items()})


STATE = torch.zeros(3)
UNCAPTURED = {
    "numpy": lambda ctx, g: torch.from_numpy(g.numpy() * 2),
    "branch": lambda ctx, g: g if g.sum() > 0 else -g,
    "autograd": lambda ctx, g: torch.autograd.backward(g, g),
    "state": lambda ctx, g: g * STATE.add_(g.sum(0)),
    "operator": lambda ctx, g: torch.special.airy_ai(g),
}


@pytest.mark.parametrize("name", UNCAPTURED)
def test_a_backward_that_cannot_be_converted_raises_when_it_is_needed(name):
    function = _with_backward(UNCAPTURED[name])
    with pytest.warns(UserWarning, match=r"Odd.backward\(\) is not converted"):
        module, model, _ = converted(lambda self, x: function.apply(x))
    x = torch.randn(5, 3)
    got = model(to_paddle(x))
    assert_same(got, module(x))
    with pytest.raises(Exception, match="could not convert Odd.backward"):
        got.sum().backward()


@pytest.fixture(scope="module")
def reversing():
    return converted(BODIES["twice"])


def test_what_paddle_cannot_differentiate_raises(reversing):
    model, x = reversing[1], paddle.ones([2, 3])
    x.stop_gradient = False
    loss = model(x).sum()
    loss.backward(retain_graph=True)
    with pytest.raises(Exception, match="only once"):
        loss.backward()
    static = paddle.jit.to_static(
        import_package(reversing[2]).load().train(), full_graph=True
    )
    assert_same(result := static(x), reversing[0](torch.ones(2, 3)))
    with pytest.raises(Exception, match="Assert"):
        result.sum().backward()


def test_the_package_exports_for_serving(reversing, tmp_path):
    output = command("export", reversing[2], "-o", tmp_path / "net", "--input", "?x3")
    assert "Matches dygraph" in output.stdout


class Kernel:
    def forward(self, x):
        return x.tanh() * 2


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        run = Kernel().forward
        return run(self.linear(x))


def test_a_helper_named_forward_is_not_taken_for_an_autograd_function():
    assert "custom_function" not in live(Scaled(), (torch.randn(2, 3),)).code
