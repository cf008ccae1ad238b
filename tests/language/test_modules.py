"""User types, module structure, and state that lasts across calls."""

import enum
from typing import Any, Dict, List, NamedTuple, Optional

import pytest
import torch
from support.conversions import Method, convert_file, save, scripted, traced
from torch import Tensor, nn

from x2gen import ConversionError


def inputs(*shape):
    return [(torch.randn(*shape),), (torch.randn(*shape),)]


class Span(NamedTuple):
    start: Tensor
    length: int


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


@torch.jit.script
class Tally:
    def __init__(self, step: int):
        self.step = step
        self.seen: List[Tensor] = []

    def note(self, x: Tensor) -> int:
        self.seen.append(x)
        return len(self.seen) * self.step

    def __enter__(self):
        self.step += 10

    def __exit__(self, kind: Any, value: Any, trace: Any):
        self.step -= 10


class WithTypes(nn.Module):
    origin: Span

    def __init__(self):
        super().__init__()
        self.side = Side.RIGHT
        self.tally = Tally(2)
        self.origin = Span(torch.ones(2), 3)

    def forward(self, x):
        count = self.tally.note(x)
        fresh = Tally(1)
        with fresh:
            count += fresh.note(x)
        start = x + self.origin.start if self.side == Side.RIGHT else x
        return Span(start, count + fresh.step), self.side.value


def test_named_tuples_enums_and_classes():
    code = scripted(WithTypes(), *inputs(2)).code
    for line in ("class Span(NamedTuple)", "class Side(enum.Enum)", "with fresh:"):
        assert line in code


@torch.jit.script
class Ranked:
    def __init__(self, score: float):
        self.score = score

    def __lt__(self, other: "Ranked"):
        return self.score > other.score

    @staticmethod
    def least():
        return Ranked(0.0)


def test_objects_and_tensors_are_sorted_and_found():
    def f(a: Tensor, b: Tensor):
        ranks = sorted([Ranked(float(a)), Ranked.least(), Ranked(float(b))])
        items = [a, b, a]
        items.remove(b)
        return [r.score for r in ranks], items.count(a), sorted([a, b]), items != [a, b]

    scripted(f, (torch.tensor([2.0]), torch.tensor([-1.0])))


class Memory(nn.Module):
    previous: Optional[Tensor]
    counts: Dict[str, int]

    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.zeros(3, 2))
        self.previous, self.counts, self.calls = None, {"all": 0}, 0

    def forward(self, x):
        self.window[:-1] = self.window[1:].clone()
        self.window[-1].copy_(x)
        self.counts["all"] += 1
        self.calls += 1
        previous, self.previous = self.previous, x
        return self.window.sum(0), previous, self.counts["all"], self.calls

    @torch.jit.export
    def forget(self, keep: float = 0.0):
        self.window.mul_(keep)
        self.previous = None


def test_state_lasts_across_calls_and_methods():
    calls = [*inputs(2), Method("forget", (0.5,)), *inputs(2), Method("forget")]
    assert "self.calls += 1" in scripted(Memory(), *calls, *inputs(2)).code


class Twins(nn.Module):
    a: List[int]
    b: List[int]

    def __init__(self):
        super().__init__()
        self.a, self.b = [1], [2]

    @torch.jit.export
    def join(self):
        self.b = self.a

    def forward(self):
        self.a.append(3)
        return self.b


def test_attributes_may_come_to_share_a_list_but_not_be_saved_so():
    module = torch.jit.script(Twins())
    scripted(module, (), Method("join"), ())
    module.join()
    with pytest.raises(ConversionError, match="a and b are one|b and a are one"):
        scripted(module)


class Noisy(nn.Module):
    def forward(self, x):
        return x + 1 if self.training else x


def test_each_module_keeps_its_mode_and_follows_train_and_eval():
    source = nn.Sequential(Noisy().eval(), Noisy())
    converted = scripted(source, *inputs(2))
    for mode in ("train", "eval"):
        getattr(converted.reference, mode)()
        getattr(converted.model, mode)()
        converted.check(*inputs(2))


def test_a_trace_computes_in_the_mode_of_its_graph():
    source = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(0.9)).eval()
    module = torch.jit.trace(source, torch.randn(4, 3)).train()
    convert_file(save(module)).check(*inputs(4, 3))


@torch.jit.interface
class Step(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.by_number = nn.ModuleList([nn.Linear(2, 2), nn.Sigmoid()])
        self.by_name = nn.ModuleDict({"up": nn.ReLU(), "mix": nn.Linear(2, 2)})

    def forward(self, x, number: int, name: str):
        first: Step = self.by_number[number]
        second: Step = self.by_name[name]
        return second.forward(first.forward(x))


def test_modules_are_picked_at_run_time():
    x = torch.randn(3, 2)
    scripted(Router(), (x, 0, "up"), (x, 1, "mix"))


class Codec(nn.Module):
    @torch.jit.export
    def encode(self, x, gain: float = 2.0):
        return x * gain


def test_a_module_needs_no_forward():
    code = scripted(Codec(), Method("encode", (torch.randn(2),))).code
    assert "gain: float = 2.0" in code


def doubled(module, args: tuple[Tensor]) -> Tensor:
    return args[0] * 2


def shifted(module, args: tuple[Tensor], result: Tensor) -> Tensor:
    return result + args[0]


def test_hooks_run_on_the_root_and_on_children():
    source = nn.Sequential(nn.Tanh())
    source.register_forward_pre_hook(doubled)
    source[0].register_forward_hook(shifted)
    scripted(source, *inputs(2), Method("forward", (torch.randn(2),)))


class Reuse(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5, 3)
        self.step = nn.Linear(3, 3)
        self.steps = nn.ModuleList([self.step, nn.Tanh(), self.step])
        self.head = nn.Linear(3, 5, bias=False)
        self.head.weight = self.embed.weight
        self.unused = nn.Linear(2, 2)

    def forward(self, ids):
        x = self.embed(ids)
        for step in self.steps:
            x = step(x)
        return self.head(x)


@pytest.mark.parametrize("convert", [scripted, traced])
def test_reused_modules_and_tied_weights_stay_shared(convert):
    converted = convert(Reuse(), (torch.tensor([[1, 4]]),), (torch.tensor([0, 2, 3]),))
    assert converted.model.head.weight is converted.model.embed.weight
    assert "self.embed.weight," not in converted.code


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict({"w": nn.Linear(2, 2), "1/x y": nn.Linear(2, 2)})
        self.parts_w = nn.Linear(2, 2)
        self.backward = nn.Linear(2, 2)
        self.astype = nn.Parameter(torch.randn(2))
        self.add_module("try it", nn.Linear(2, 2))

    def forward(self, paddle, ops):
        for part in self.parts.values():
            paddle = part(paddle)
        nn = self.backward(self.parts_w(paddle)).relu() * self.astype
        return getattr(self, "try it")(nn) + ops


@pytest.mark.parametrize("convert", [scripted, traced])
def test_names_that_python_or_paddle_has_taken(convert):
    convert(Awkward(), (torch.randn(3, 2), torch.randn(2)))


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 3))
        self.old = nn.utils.weight_norm(nn.Conv1d(2, 2, 1))
        self.old.weight_g.data *= 3

    def forward(self, x):
        self.old(x)
        return self.old(self.conv(x))


def test_weight_norm_is_computed_from_its_parts():
    traced(Normed(), *inputs(1, 2, 5))


def test_frozen_modules_keep_their_weights_as_buffers():
    source = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU()).eval()
    scripted(torch.jit.freeze(torch.jit.script(source)), *inputs(1, 2, 5, 5))


class Unit(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.own, self.shared = nn.Linear(2, 2), shared

    def forward(self, x, extra=None):
        x = self.shared(self.own(x))
        return x if extra is None else extra(x)


class Siblings(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.units = nn.Sequential(Unit(shared), nn.Sequential(Unit(shared)))
        self.last, self.lent = Unit(shared), nn.Linear(2, 2)

    def forward(self, x):
        return self.last(self.units(x), self.lent)


@pytest.mark.parametrize(
    "shared",
    [
        lambda: nn.LeakyReLU(0.3),
        lambda: nn.Linear(2, 2),
        lambda: nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)),
    ],
)
def test_a_traced_module_with_several_parents(shared):
    source = Siblings(shared()).eval()
    model = traced(source, *inputs(3, 2)).model
    trainable = [p for p in model.parameters() if p.trainable]
    assert len(trainable) == len(list(source.parameters()))


def twice(step: Step, x):
    return step.forward(step.forward(x))


class Runner(nn.Module):
    def forward(self, step: Step, x):
        return twice(step, x) + 1


class Delegates(nn.Module):
    def __init__(self):
        super().__init__()
        self.runner, self.a, self.b = Runner(), nn.Linear(2, 2), nn.Tanh()

    def forward(self, x):
        return self.runner(self.a, x), self.runner(self.b, x), twice(self.a, x)


def test_modules_are_passed_as_interfaces():
    scripted(Delegates(), *inputs(3, 2))
