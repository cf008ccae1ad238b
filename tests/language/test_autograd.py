"""Models that take gradients inside `forward`."""

from typing import Dict, List, Optional  # noqa: UP035

import paddle
import pytest
import torch
from support.conversions import assert_same, convert_file, from_python, save, to_paddle
from support.gradients import same_backward
from torch import Tensor, nn


def check(converted, *args):
    """With gradients on. The arguments end up marked as they do in PyTorch."""
    theirs, ours = [x.clone() for x in args], to_paddle(args)
    with torch.jit.optimized_execution(False):
        want = converted.reference(*theirs)
    assert_same(converted.model(*ours), want)
    assert [not x.stop_gradient for x in ours] == [x.requires_grad for x in theirs]


class Potential(nn.Module):
    """Messages along edges give an energy; forces and stress are its gradients."""

    def __init__(self):
        super().__init__()
        self.kinds = nn.Embedding(2, 4)
        self.radial = nn.Sequential(nn.Linear(3, 4), nn.SiLU(), nn.Linear(4, 4))
        self.mix = nn.Parameter(torch.randn(4, 4))
        self.read = nn.Sequential(nn.Linear(4, 4), nn.Softplus(), nn.Linear(4, 1))

    def energy(self, data: Dict[str, Tensor]):  # noqa: UP006
        first, second = data["edges"][0], data["edges"][1]
        vectors = data["pos"].index_select(0, first) - data["pos"][second]
        vectors = vectors + data["shifts"] @ data["cell"]
        lengths = torch.linalg.norm(vectors, dim=1, keepdim=True)
        basis = torch.sin(lengths * torch.arange(1, 4)) / lengths
        features = self.kinds(data["kinds"])
        messages = torch.einsum("ea,ab->eb", self.radial(basis), self.mix)
        messages = messages * features[second] * (lengths < 4) / (1 + lengths**2)
        index = first.unsqueeze(1).expand_as(messages)
        summed = torch.zeros_like(features).scatter_add_(0, index, messages)
        return self.read(summed).sum()

    def forward(self, pos, cell, kinds, edges, shifts):
        strain = torch.zeros(3, 3).requires_grad_()
        was_marked = pos.requires_grad
        pos.requires_grad_()
        data = {"kinds": kinds, "edges": edges, "shifts": shifts}
        data["pos"], data["cell"] = pos + pos @ strain, cell + cell @ strain
        energy = self.energy(data)
        slope, virial = torch.autograd.grad(
            [energy], [pos, strain], create_graph=self.training
        )
        assert slope is not None and virial is not None
        pos.requires_grad_(was_marked)
        return energy, -slope, virial / torch.det(cell).abs()


def atoms(count):
    edges = torch.triu_indices(count, count, 1)
    shifts = torch.randint(-1, 2, (edges.shape[1], 3)).float()
    cell = torch.eye(3) + torch.rand(3, 3) / 5
    return torch.randn(count, 3), cell, torch.arange(count) % 2, edges, shifts


def test_a_potential_gives_forces_and_stress_and_trains_on_them():
    converted = convert_file(save(Potential().eval()))
    check(converted, *atoms(4))
    converted.reference.train(), converted.model.train()
    same_backward(converted, *atoms(5), to_inputs=[0])


class Burgers(nn.Module):
    """A physics-informed network: its residual holds a second derivative."""

    def __init__(self, activation):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(2, 5), activation, nn.Linear(5, 5), activation, nn.Linear(5, 1)
        )

    def forward(self, points):
        x, t = points.detach().requires_grad_().split(1, 1)
        u = self.net(torch.cat([x, t], 1))
        ones: List[Optional[Tensor]] = [torch.ones_like(u)]  # noqa: UP006, UP045
        u_x, u_t = torch.autograd.grad([u], [x, t], ones, create_graph=True)
        assert u_x is not None and u_t is not None
        u_xx = torch.autograd.grad([u_x], [x], ones, create_graph=True)[0]
        assert u_xx is not None
        return u_t + u * u_x - u_xx, u_xx


@pytest.mark.parametrize("name", "Tanh SiLU Sigmoid ReLU".split())
def test_a_physics_informed_network_trains(name):
    converted = convert_file(save(Burgers(getattr(nn, name)())))
    same_backward(converted, torch.randn(6, 2))


class Adapts(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2)

    def forward(self, x):
        loss = self.linear(x).tanh().sum()
        step = torch.autograd.grad([loss], [self.linear.weight], create_graph=True)[0]
        assert step is not None
        return x @ (self.linear.weight - step).t()


def test_the_gradient_of_a_layers_weight():
    same_backward(convert_file(save(Adapts())), torch.randn(4, 3))


MARKED = "x = x.detach().requires_grad_(); "
GRAD = "torch.autograd.grad"
SEEDS = "seeds: List[Optional[Tensor]]"
PROGRAMS = {
    "the caller's tensor": "x.requires_grad_(); return x * 2",
    "a fresh tensor": "z = torch.zeros_like(x); z.requires_grad_(); "
    "return x + z, z.requires_grad, z.is_leaf, (x + z).is_leaf, x.requires_grad",
    "a literal": "z = torch.tensor([1.0, 2.0], requires_grad=True); "
    f"return {GRAD}([(x[0, :2] * z * z).sum()], [z])",
    "a flag known at run time": "return x.requires_grad_(x.size(0) > 5).requires_grad",
    "reads before and after": "a = x * 2; b = x.requires_grad; x.requires_grad_(); "
    "return a.requires_grad, b, (x * 2).requires_grad",
    "an earlier view": "v = x.view(2, 3); x.requires_grad_(); "
    f"return {GRAD}([(v * x).sum()], [x])",
    "a view as the input": f"{MARKED}v = x.view(2, 3); "
    f"return {GRAD}([(v * x.sin()).sum()], [v, x])",
    "an unused input": f"{MARKED}z = x * 2; "
    f"return {GRAD}([x.sin().sum()], [x, z], allow_unused=True)",
    "repeats": f"{MARKED}y = (x * x).sum(); return {GRAD}([y, y], [x, x])",
    "an output as an input": f"{MARKED}y = (x * x).sum(); return {GRAD}([y], [y, x])",
    "parts of one tensor": f"{MARKED}a, b = x.unbind(); "
    f"return {GRAD}([(a * b.sin()).sum()], [a, b, x])",
    "one part": f"{MARKED}a, b = x.unbind(); return {GRAD}([(a * b.sin()).sum()], [b])",
    "a grid": f"{MARKED}a, b = torch.meshgrid(x[0], x[1], indexing='ij'); "
    f"return {GRAD}([(a * b.sin()).sum()], [a, b])",
    "seeds": f"{MARKED}{SEEDS} = [x.double().cos(), None]; "
    f"return {GRAD}([x * x, x.sum()], [x], seeds)",
    "a retained graph": f"{MARKED}y = x.exp().sum(); "
    f"return {GRAD}([y], [x], retain_graph=True), {GRAD}([y * y], [x])",
    "a product with the Jacobian, by a gradient of the seed": f"{MARKED}"
    f"v = torch.zeros_like(x).requires_grad_(); {SEEDS} = [v]; "
    f"g = {GRAD}([x.sin()], [x], seeds, create_graph=True)[0]; assert g is not None; "
    f"return {GRAD}([(g * x).sum()], [v])",
    "a gradient under no_grad": f"{MARKED}y = x.sin().sum()\n"
    f"    with torch.no_grad():\n        g = {GRAD}([y], [x], create_graph=True)[0]\n"
    f"    assert g is not None\n    return {GRAD}([g.sum()], [x])",
    "modes": f"{MARKED}torch.set_grad_enabled(False); a = x * 2; "
    "on = torch.is_grad_enabled(); torch.set_grad_enabled(True); "
    f"return on, a.requires_grad, {GRAD}([(a * x).sum()], [x])",
    "backward": f"{MARKED}y = x * x; y.retain_grad(); "
    "y.sin().sum().backward(retain_graph=True); y.backward(x.detach()); "
    "torch.autograd.backward([x.sum()]); return x.grad, y.grad, x.grad.requires_grad",
    "descent": "p = x.clone()\n    for _ in range(3):\n"
    "        p = p.detach().requires_grad_()\n"
    f"        g = {GRAD}([p.cos().sum()], [p])[0]\n"
    "        assert g is not None\n        p = p - g\n    return p",
    "descent in place": "p = x.clone().requires_grad_()\n    for _ in range(3):\n"
    f"        g = {GRAD}([p.cos().sum()], [p])[0]\n        assert g is not None\n"
    "        with torch.no_grad():\n            p.sub_(g)\n    return p",
    "detach in place": "y = x.clone().requires_grad_() * 2; y.detach_(); "
    f"y.requires_grad_(); return {GRAD}([y.sin().sum()], [y])",
}
VIEWS = """x.detach() x.clone() x[:] x[:,:] x[:,:2] x.view(2,3) x.reshape(-1,3)
    x.view_as(x) x.float() x.to(x) x.double() x.contiguous() x.t().contiguous()
    x.expand(2,3) x.squeeze() x.flatten(1) x.t().t() x.permute(0,1) x*1 x.data
    x.view(2,3).float() {"a":x[:]}["a"] torch.dropout(x,0.5,False)""".split()
PROGRAMS |= {
    view: f"p = {view}; p.requires_grad_(); "
    f"return x.requires_grad, {GRAD}([p.sin().sum() * x.sum()], [p])"
    for view in VIEWS
}


def converted_from(body):
    return convert_file(save(from_python(f"def f(x):\n    {body}\n")))


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    converted = converted_from(PROGRAMS[name])
    check(converted, torch.randn(2, 3))


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_taken_under_no_grad(view):
    body = f"with torch.no_grad():\n        v = {view}\n    return v.sum().float() * x"
    same_backward(converted_from(body), torch.randn(2, 3))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"{MARKED}return {GRAD}([x.sum()], [x * 2])", "do not depend"),
        (f"{MARKED}return {GRAD}([x.sum()], [x.detach()])", "does not require"),
        (f"{MARKED}return {GRAD}([x.detach().sum()], [x])", "no_grad"),
    ],
)
def test_a_gradient_that_does_not_exist_raises(body, cause):
    converted, x = converted_from(body), torch.randn(2)
    with pytest.raises(RuntimeError):
        converted.reference(x)
    with pytest.raises(RuntimeError, match=cause):
        converted.model(to_paddle(x))


def test_a_part_that_the_caller_split_off_raises():
    model = converted_from(f"return {GRAD}([x.sum()], [x])").model
    whole = paddle.to_tensor([[1.0], [2.0]], stop_gradient=False)
    with pytest.raises(NotImplementedError, match="clone"):
        model(whole.unbind()[1])


SLOPE = f"x.requires_grad_(); return {GRAD}([x.lgamma().sum()], [x], create_graph=True)"


def test_a_missing_second_derivative_raises_only_when_it_is_asked_for():
    converted, x = converted_from(SLOPE), torch.rand(3) + 1
    check(converted, x)
    (slope,) = converted.model(to_paddle(x))
    with pytest.raises(OSError, match="no second derivative"):
        slope.sum().backward()


def test_a_static_graph_is_refused():
    model = paddle.jit.to_static(converted_from(SLOPE).model, full_graph=True)
    with pytest.raises(NotImplementedError, match="only in dygraph"):
        model(paddle.ones([3]))


def gradients(enabled: bool):
    torch.set_grad_enabled(enabled)


def copies_between_calls(x):
    x = x.float()
    gradients(False)
    y = x * 1.0
    gradients(True)
    return y * x


def writes_between_calls(x):
    y = x.float() + 1
    gradients(False)
    y.mul_(2)
    gradients(True)
    return y + 1


def switches_for_later_rounds(x):
    z = x = x.float()
    torch.set_grad_enabled(False)
    y = x * 1.0
    for _ in range(x.size(0)):
        z = z + y * x
        torch.set_grad_enabled(True)
    return z


def writes_what_an_earlier_round_made(x):
    total = y = x.float() + 1
    for i in range(x.size(0)):
        y.mul_(2)
        total, y = y, x * 3
        gradients(i != 0)
    return total + 1


@pytest.mark.parametrize(
    "source",
    [
        copies_between_calls,
        writes_between_calls,
        switches_for_later_rounds,
        writes_what_an_earlier_round_made,
    ],
)
def test_a_mode_that_a_call_or_an_earlier_round_sets(source):
    for length in (2, 3):
        same_backward(convert_file(save(source)), torch.randn(length))
