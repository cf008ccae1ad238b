"""Dtypes, ranks and dtype variables: on a small IR, and against PyTorch."""

from itertools import product

import pytest
import torch
from support.conversions import from_python, scripted
from support.ir import named_values, run
from torch import nn

from x2gen.analysis.types import infer_facts, same_dtype
from x2gen.ir import dtypes


def inferred(text, **weights):
    return named_values(run(text, infer_facts, **weights))


def test_a_variable_follows_promotion_forwards_only():
    v = inferred(
        """
        def forward(%x, %y):
          %neg = aten::neg(%x)
          %half = aten::mul.Scalar(%x, 0.5)
          %sum = aten::add.Tensor(%half, %neg)
          %mixed = aten::mul.Tensor(%x, %y)
          %out = aten::linear(%mixed, self.weight)
          return %out
        """,
        weight=(3, 3),
    )
    assert same_dtype(v["neg"], v["x"]) and same_dtype(v["sum"], v["half"])
    assert not same_dtype(v["half"], v["x"]) and not same_dtype(v["x"], v["y"])
    assert v["half"].facts.possible == {*dtypes.FLOATS, *dtypes.COMPLEXES}
    assert v["mixed"].facts.dtype == "float32" and v["x"].facts.dtype is None


def test_each_call_has_its_own_result():
    v = inferred(
        """
        def twice(%a):
          %b = aten::add.Tensor(%a, %a)
          return %b
        def forward(%x, %y):
          %of_x = prim::CallFunction[twice](%x)
          %of_y = prim::CallFunction[twice](%y)
          %known = prim::CallFunction[twice](self.weight)
          return %known
        """,
        weight=(3,),
    )
    assert same_dtype(v["of_x"], v["x"]) and same_dtype(v["of_y"], v["y"])
    assert not same_dtype(v["of_x"], v["of_y"])
    assert (v["known"].facts.dtype, v["known"].facts.rank) == ("float32", 1)
    assert same_dtype(v["a"], v["b"]) and v["b"].facts.dtype is None


def test_a_value_of_an_earlier_round_has_its_own_dtype():
    v = inferred("""
        def forward(%xs: list[tensor]):
          %kept: list[tensor] = prim::ListConstruct()
          %1 = prim::Loop(3, undefined)
            block(%i: int, %last):
              %item = aten::__getitem__.t(%xs, %i)
              %2: list[tensor] = aten::append.t(%kept, %item)
              %first = aten::__getitem__.t(%kept, 0)
              %used = aten::neg(%last)
              continue %item
          return %1
        """)
    assert not same_dtype(v["item"], v["first"])
    assert not same_dtype(v["item"], v["used"])


def test_a_write_in_place_keeps_the_dtype_of_its_target():
    v = inferred("""
        def forward(%x, %y):
          %sum = aten::add_.Tensor(%x, %y)
          %mask = aten::lt_.Scalar(%y, 0)
          return %sum
        """)
    assert same_dtype(v["sum"], v["x"]) and same_dtype(v["mask"], v["y"])


def test_a_dict_keeps_its_constant_keys_apart():
    v = inferred(
        """
        def forward(%x, %key: str):
          %d: dict[str, tensor] = prim::DictConstruct("a", %x)
          aten::_set_item.str(%d, "b", self.weight)
          %a = aten::__getitem__.Dict_str(%d, "a")
          %b = aten::__getitem__.Dict_str(%d, "b")
          %some = aten::__getitem__.Dict_str(%d, %key)
          return %some
        """,
        weight=(3,),
    )
    assert same_dtype(v["a"], v["x"]) and v["b"].facts.dtype == "float32"
    assert not same_dtype(v["some"], v["x"]) and v["some"].facts.dtype is None


BOX = """
class Box:
    def __init__(self, item: Tensor):
        self.item = item

def add_to(items: List[Tensor], item: Tensor):
    items.append(item)

def f(x: Tensor, y: Tensor):
"""
# Each gives `got`, which is `y` although it looks like `x`.
DISGUISES = {
    "callee": "l = [x]; add_to(l, y); got = l[-1]",
    "nested": "l = [x]; outer = [l]; outer[0].append(y); got = l[-1]",
    "tuple": "l = [x]; t = (l, 1); t[x.dim() - 1 if False else 0].insert(0, y); got = l[0]",
    "branch": "l = [x]; m = l if x.dim() else [x]; m[0] = y; got = l[0]",
    "extend": "l = [x]; l += [y]; got = l.pop()",
    "key": "d = {'1': x}; d[str(x.dim())] = y; got = d['1']",
    "update": "d = {'a': x}; d.update({'a': y}); got = d['a']",
    "pairs": "l = [x]; d = dict([('a', l)]); d['a'].append(y); got = l[-1]",
    "default": "d = {'a': x}; got = d.get('b', y)",
    "items": "l = [x]; d = {'a': l}; d.items()[0][1].append(y); got = l[-1]",
    "popitem": "l = [x]; d = {'a': l}; d.popitem()[1].append(y); got = l[-1]",
    "object": "b = Box(x); [b][x.dim() - 1].item = y; got = b.item",
}


@pytest.mark.parametrize("code", DISGUISES.values(), ids=DISGUISES)
def test_a_store_under_another_name_is_seen(code):
    lines = [*code.split("; "), "return got.type_as(x), torch.stack([x, got]), got < x"]
    function = from_python(BOX + "".join(f"    {line}\n" for line in lines))
    scripted(function, (torch.tensor([1, 2]), torch.tensor([0.5, 2.5])))


def test_one_unknown_dtype_needs_no_promotion():
    function = from_python(BOX + """
    box, kept = Box(x), {"a": [x.flip(0)]}
    add_to(kept["a"], box.item.type_as(x))
    return torch.stack(kept["a"]), box.item < kept["a"][0], (x * 0.5).sin()
    """)
    kinds = torch.uint8, torch.int16, torch.int64, torch.float32, torch.float64
    calls = [(torch.tensor([1, 200, 3]).to(k), torch.zeros(1)) for k in kinds]
    code = (scripted(function, *calls).folder / "model.py").read_text()
    assert "paddle.stack(" in code and " < " in code
    assert "astype" not in code and "floating" not in code


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.last, self.seen = torch.ones(2), [torch.ones(2)]

    def forward(self, x):
        before, self.last = self.last, x
        self.seen.append(x)
        return before.type_as(x), self.seen[-2].type_as(x), torch.stack(self.seen)


def test_an_attribute_keeps_the_dtype_of_an_earlier_call():
    kinds = product([torch.int64, torch.float64], repeat=2)
    calls = [(torch.tensor([1.5, 2]).to(k),) for pair in kinds for k in pair]
    scripted(Remembers(), *calls)
