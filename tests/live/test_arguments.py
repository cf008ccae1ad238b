"""A live module's package takes and gives what the module does."""

import inspect
from collections import UserDict
from dataclasses import dataclass

import paddle
import pytest
import torch
from support.conversions import Method, assert_same, to_paddle
from support.live import convert_live, live
from support.torch_export import Model
from torch import nn

import x2gen
from x2gen.capture.examples import Example

X, Y = torch.randn(2, 3), torch.randn(5, 3)


class Masked(nn.Linear):
    def forward(self, x, mask=None, scale=1.0, *, state=None, unused=None):
        x = super().forward(x) * scale
        if state is not None:
            x = torch.cat([state[0], x + state[1].sum(0)])
        return x if mask is None else x * mask


def same(converted, *args, **keywords):
    got = converted.model(*to_paddle(args), **to_paddle(keywords))
    assert_same(got, converted.reference(*args, **keywords))


def test_optional_arguments_work_given_and_left_out():
    example = UserDict(mask=X[0], x=X, state=(Y, X))
    converted = convert_live(Masked(3, 3).eval(), example)
    for keywords in ({}, {"mask": Y[0]}, {"state": (X, Y)}, {**example, "x": Y}):
        same(converted, **{"x": Y} | keywords)
    signature = inspect.signature(converted.model.forward)
    assert [p.default for p in signature.parameters.values()][1:] == [
        None,
        1,
        None,
        None,
    ]
    assert signature.parameters["state"].kind is inspect.Parameter.KEYWORD_ONLY


class Ranked(nn.Module):
    def forward(self, x, count, scale=1.0, axis=0, with_places=False, mask=None):
        values, places = (x * scale).topk(count)
        values = values.sum(axis) if axis else values
        return (values, places) if with_places else values


def test_numbers_are_free_and_a_flag_has_both_values():
    class Scaled(nn.Module):
        def forward(self, x, count, scale=1.0, is_sorted=False):
            x = x[:, :count] * scale
            return x.sort().values if is_sorted else x

    converted = convert_live(Scaled(), (X, 2))
    same(converted, Y, 1), same(converted, Y, -1, 0.1), same(converted, Y, 9, 2.0, True)


def test_an_argument_that_was_not_captured_raises_by_name():
    converted = convert_live(Ranked(), (X, 2, 1.0, 1))
    same(converted, Y, 2), same(converted, Y, 2, axis=1, with_places=True)
    for name, value in ("mask", to_paddle(X)), ("axis", -1):
        with pytest.raises(ValueError, match=name):
            converted.model(to_paddle(X), 2, **{name: value})


def test_a_filler_stands_for_none():
    example = Example((X, X), fillers={"mask": lambda x: torch.ones_like(x)})
    converted = convert_live(Masked(3, 3).eval(), example)
    same(converted, Y), same(converted, Y, Y)


def test_a_mapping_that_is_one_argument():
    class Batch(nn.Module):
        def forward(self, batch):
            return {"sum": batch["a"] + batch["b"][0], "none": None, "count": 2}

    converted = convert_live(Batch(), {"a": X, "b": [X]})
    same(converted, {"a": Y, "b": [Y * 2]})


@dataclass
class Scores:
    logits: torch.Tensor
    states: list
    loss: torch.Tensor | None = None


def test_a_dataclass_keeps_its_names():
    model = Model(lambda m, x: Scores(x * 2, [x, x.shape[0]]))
    result = convert_live(model, X).model(to_paddle(Y))
    assert type(result).__name__ == "Scores"
    assert_same((result.logits, result.states, result.loss), (Y * 2, [Y, 5], None))


def test_one_tensor_for_two_arguments_and_a_write():
    live(Model(lambda m, x, y: x.mul_(2) - y), (X, X + 0), (Y, Y * 3))
    convert_live(Model(lambda m, x, y: x * 2 - y), (X, X)).check((Y, Y * 3))


class Coder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Linear(3, 2), nn.Linear(2, 3)

    def encode(self, x):
        return self.down(x).tanh()

    def decode(self, code):
        return self.up(code)

    def forward(self, x):
        return self.decode(self.encode(x))


@pytest.mark.parametrize("example", [None, X])
def test_several_methods_share_the_weights(example):
    methods = {"encode": (X,), "decode": {"code": X[:, :2]}}
    converted = convert_live(Coder(), example, methods)
    converted.check(Method("encode", (Y,)), Method("decode", (Y[:, 1:],)))
    assert len(converted.model.parameters()) == 4
    assert ("def forward" in converted.code) == (example is not None)


def test_a_keyword_that_is_bound_again_survives_to_static():
    class Shifts(nn.Module):
        def forward(self, x, *, shift=None):
            if shift is None:
                return x.exp()
            shift = shift.tanh()
            return x * shift + shift

    x = torch.randn(2, 3)
    converted = convert_live(Shifts(), {"x": x, "shift": x + 1})
    model = converted.model

    def both(x, shift):
        return model(x), model(x, shift=shift)

    got = paddle.jit.to_static(both, full_graph=True)(*to_paddle((x, x + 1)))
    assert_same(tuple(got), (Shifts()(x), Shifts()(x, shift=x + 1)))


def test_hooks_run():
    model = Coder()
    model.register_forward_pre_hook(lambda m, args: (args[0] + 1,))
    model.up.register_forward_hook(lambda m, args, result: result * 3)
    live(model, (X,), (Y,))


def test_a_lazy_module():
    model = nn.Sequential(nn.LazyLinear(2))
    assert convert_live(model, X).model(to_paddle(Y)).shape == [5, 2]
    assert isinstance(model[0], nn.LazyLinear)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"example_inputs": (X, X)}, r"does not fit forward\(x\)"),
        ({"example_inputs": X[:, :2]}, "Coder.forward fails on the example"),
        ({"example_inputs": X.numpy()}, "holds a ndarray"),
        ({"methods": {"missing": X}}, "no method 'missing'"),
    ],
)
def test_a_bad_example(options, message, tmp_path):
    with pytest.raises(x2gen.ConversionError, match=message):
        x2gen.convert(Coder(), tmp_path / "package", **options)
    assert not list(tmp_path.iterdir())
