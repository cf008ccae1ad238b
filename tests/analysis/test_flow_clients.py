"""Aliases, liveness, layouts, views and origins, each on a small IR."""

import pytest
import torch
from support.conversions import from_python, scripted
from support.ir import named_values, read

from x2gen.analysis.layouts import Layouts
from x2gen.analysis.observers import Observers
from x2gen.analysis.origins import Origins
from x2gen.analysis.views import Views
from x2gen.emitters.record import Tag


def observers_of_write(text):
    """The names that show the write whose output is `%w`, and whether it is unseen."""
    program, found = read(text), {}
    for function in program.functions():
        found[function] = facts = Observers(function, found)
    write = named_values(program)["w"].producer
    others = facts.others(write, write.args[0])
    return sorted(value.name for value in others), facts.is_unseen(write, write.args[0])


def test_a_view_shows_a_write_only_while_it_is_live():
    text = """
        def forward(%x):
          %y = aten::neg(%x)
          %early = aten::t(%y)
          %late = aten::t(%y)
          %z = aten::neg(%early)
          %w = aten::relu_(%y)
          return %{}
        """
    assert observers_of_write(text.format("late")) == (["late"], False)
    assert observers_of_write(text.format("z")) == ([], True)


def test_a_loop_carries_memory_into_a_later_round():
    assert observers_of_write("""
        def forward(%x):
          %a = aten::neg(%x)
          %b = aten::neg(%x)
          %c = aten::neg(%x)
          %1, %2, %3 = prim::Loop(5, %a, %b, %c)
            block(%i: int, %p, %q, %r):
              %w = aten::relu_(%p)
              continue %q, %r, %r
          return %x
        """) == (["q", "r"], False)


def test_a_list_that_a_callee_filled_shows_a_write():
    assert observers_of_write("""
        def keep(%into: list[tensor], %item):
          %1: list[tensor] = aten::append.t(%into, %item)
          return None
        def forward(%x):
          %y = aten::neg(%x)
          %kept: list[tensor] = prim::ListConstruct()
          %2: none = prim::CallFunction[keep](%kept, %y)
          %w = aten::relu_(%y)
          return %kept
        """) == (["kept"], False)


def test_a_value_that_a_break_leads_to_is_live():
    assert observers_of_write("""
        def forward(%x, %flag: bool):
          %y = aten::neg(%x)
          %view = aten::t(%y)
          prim::Loop(None)
            block(%i: int):
              %w = aten::relu_(%y)
              prim::If(%flag)
                block():
                  break
                block():
                  yield
              return %x
          return %view
        """) == (["view"], False)


THROUGH_A_LIST = """
    def fill(%into: list[tensor], %item):
      %turned = aten::t(%item)
      %1: list[tensor] = aten::append.t(%into, %turned)
      return None
    def forward(%x, %flag: bool):
      %kept: list[tensor] = prim::ListConstruct()
      %same: list[tensor], %other = prim::If(%flag)
        block():
          yield %kept, %x
        block():
          yield %kept, %x
      %2: none = prim::CallFunction[fill](%same, %x)
      %first = aten::__getitem__.t(%kept, 0)
      %packed = aten::contiguous(%first)
      %computed = aten::neg(%first)
      %plain = aten::neg(%other)
      return %computed
    """


def test_a_layout_follows_a_list_under_another_name():
    program = read(THROUGH_A_LIST)
    layouts = Layouts(program.functions())
    uncertain = [n for n, v in named_values(program).items() if layouts.is_uncertain(v)]
    assert uncertain == ["computed"]


def test_views_are_found_in_a_callee_and_end_where_asked():
    program = read(THROUGH_A_LIST)
    values, functions = named_values(program), program.functions()
    found = Views(functions).behind(values["packed"])
    assert {view.output.name for view in found} == {"turned", "packed"}
    assert not Views(functions).behind(values["computed"])
    assert not Views(functions, up_to=Tag.PACKS).behind(values["packed"])


def test_origins_tell_special_tensors_from_ordinary_ones():
    program = read(THROUGH_A_LIST)
    values = named_values(program)
    maker = values["turned"].producer
    origins = Origins(program, lambda l: l is maker, lambda l: "contig" in l.kernel)
    assert origins.makers(values["packed"]) == {maker}
    assert not origins.may_be_ordinary(values["packed"])
    assert origins.may_be_ordinary(values["other"])
    assert not origins.makers(values["computed"])


@pytest.mark.parametrize(
    "between, shown",
    [
        ('aten::_set_item.str(%d, "other", %y)', ["d"]),
        ('aten::_set_item.str(%e, "moved", %y)', ["d", "y"]),
        ("aten::_set_item.str(%d, %key, %y)", ["d", "y"]),
        ("aten::update.str(%d, %e)", ["d", "y"]),
    ],
)
def test_a_lookup_gives_the_latest_store_unless_it_may_be_replaced(between, shown):
    assert observers_of_write(f"""
        def forward(%d: dict[str, tensor], %e: dict[str, tensor], %key: str, %x):
          %y = aten::t(%x)
          %z = aten::neg(%x)
          aten::_set_item.str(%d, "moved", %z)
          {between}
          %got = aten::__getitem__.Dict_str(%d, "moved")
          %w = aten::relu_(%got)
          %both: tuple[dict[str, tensor], tensor] = prim::TupleConstruct(%d, %y)
          return %both
        """) == (shown, False)


WRITES_BESIDE_AN_EXPANSION = {
    "given": """
def f(data: Dict[str, Tensor]):
    data["cell"] = data["cell"].view(-1, 3, 3).expand(2, 3, 3)
    data["moved"] = data["pos"] @ data["cell"]
    total = data["moved"]
    total += 1
    return data
""",
    "built": """
def f(data: Dict[str, Tensor]):
    own = {"cell": (data["cell"] * 2).expand(2, 3, 3), "sum": data["pos"] * 2}
    first = own["sum"]
    for _ in range(data["pos"].size(0)):
        own["sum"].add_(1)
        own["sum"] = data["pos"] @ own["cell"]
    return own["sum"], own["cell"], first
""",
}


@pytest.mark.parametrize("kind", WRITES_BESIDE_AN_EXPANSION)
def test_a_write_under_one_key_leaves_the_views_under_others_alone(kind):
    data = {"cell": torch.randn(3, 3), "pos": torch.randn(2, 4, 3)}
    scripted(from_python(WRITES_BESIDE_AN_EXPANSION[kind]), (data,))
