"""One pass at a time, on a small IR."""

from support.ir import assert_becomes, run

from x2gen.analysis.types import infer_facts
from x2gen.optimizer.control.displays import build_displays
from x2gen.optimizer.control.exits import restore_early_exits, thread_exits
from x2gen.optimizer.control.refusals import refuse_inexpressible
from x2gen.optimizer.control.while_loops import restore_while_conditions
from x2gen.optimizer.library.checks import drop_library_checks
from x2gen.optimizer.memory.mutation import resolve_mutation
from x2gen.optimizer.memory.strides import keep_strides
from x2gen.optimizer.memory.subscripts import join_subscripts
from x2gen.optimizer.modules.idle import drop_idle_work
from x2gen.optimizer.paddle.dtype_values import type_dtype_values
from x2gen.optimizer.paddle.static_graphs import copy_shifted_results
from x2gen.optimizer.quantisation.passes import lower_quantised_tensors
from x2gen.optimizer.simplify import fold_constants
from x2gen.optimizer.structure.iteration import restore_iteration
from x2gen.optimizer.tracing.repeated_sizes import merge_repeated_sizes
from x2gen.optimizer.tracing.rewrites import apply_rewrites
from x2gen.optimizer.tracing.scalars import unbox_scalars


def test_folding_takes_the_branch_that_constants_decide():
    before = """
    def forward(%x):
      %small: bool = aten::lt.int(1, 2)
      %y = prim::If(%small)
        block():
          %a = aten::relu(%x)
          yield %a
        block():
          %b = aten::tanh(%x)
          yield %b
      %unused = aten::exp(%y)
      return %y
    """
    after = """
    def forward(%x):
      %y = aten::relu(%x)
      return %y
    """
    assert_becomes(before, after, fold_constants)


def test_folding_keeps_an_operator_that_declares_no_effects():
    text = """
    def forward(%x):
      %unused = acme::record(x=%x)
      return %x
    """
    assert_becomes(text, None, fold_constants)


CHECK = """
    def forward(%x, %wrong: bool):
      prim::If[{}](%wrong)
        block():
          prim::RaiseException("no", "builtins.ValueError")
          never
        block():
          yield
      return %x
"""


def test_only_the_checks_of_torch_itself_are_dropped():
    after = "def forward(%x, %wrong: bool):\n  return %x"
    assert_becomes(CHECK.format("library"), after, drop_library_checks)
    assert_becomes(CHECK.format("if"), None, drop_library_checks)


def test_a_list_that_is_filled_at_once_becomes_a_display():
    before = """
    def forward(%x, %y):
      %1: list[tensor] = prim::ListConstruct()
      %2: list[tensor] = aten::append.t(%1, %x)
      %3: list[tensor] = aten::append.t(%1, %y)
      return %1
    """
    after = """
    def forward(%x, %y):
      %1: list[tensor] = prim::ListConstruct(%x, %y)
      return %1
    """
    assert_becomes(before, after, build_displays)


def test_a_flag_becomes_the_return_that_it_stood_for():
    before = """
    def forward(%x, %done: bool):
      %1: bool, %2 = prim::If(%done)
        block():
          yield True, %x
        block():
          yield False, undefined
      %3 = prim::If(%1)
        block():
          yield %2
        block():
          %y = aten::relu(%x)
          yield %y
      return %3
    """
    after = """
    def forward(%x, %done: bool):
      prim::If(%done)
        block():
          return %x
        block():
          yield
      %y = aten::relu(%x)
      return %y
    """
    assert_becomes(before, after, thread_exits)
    written = """
    def forward(%x, %done: bool):
      %1 = prim::If[if, return](%done)
        block():
          yield %x
        block():
          %y = aten::relu(%x)
          yield %y
      return %1
    """
    assert_becomes(written, after, restore_early_exits)


def test_a_while_gets_its_condition_back():
    before = """
    def forward(%n: int):
      %1: bool = aten::lt.int(%n, 9)
      %2: bool, %last: int = prim::Loop(None, %1, %n)
        block(%i: int, %3: bool, %k: int):
          prim::If[while](%3)
            block():
              yield
            block():
              break %3, %k
          %next: int = aten::add.int(%k, 2)
          %4: bool = aten::lt.int(%next, 9)
          continue %4, %next
      return %last
    """
    after = """
    def forward(%n: int):
      %last: int = prim::Loop(None, %n)
        block(%i: int, %k: int):
          %1: bool = aten::lt.int(%k, 9)
          prim::If[while](%1)
            block():
              yield
            block():
              break %k
          %next: int = aten::add.int(%k, 2)
          continue %next
      return %last
    """
    assert_becomes(before, after, restore_while_conditions)


def test_the_text_of_a_tensor_is_refused_only_where_it_is_used():
    text = """
    def forward(%x):
      %text: str = aten::str(%x)
      prim::Print(%text)
      return {}
    """
    assert not run(text.format("%x"), refuse_inexpressible).problems
    (problem,) = run(text.format("%text"), refuse_inexpressible).problems
    assert problem.operator == "aten::str"


def test_a_chain_of_steps_becomes_one_subscript():
    before = """
    def forward(%x, %i: int):
      %1 = aten::slice.Tensor(%x, 0, 0, 9223372036854775807)
      %2 = aten::select.int(%1, 1, %i)
      return %2
    """
    after = """
    def forward(%x, %i: int):
      %1 = x2gen::subscript[slice, index](%x, None, None, 1, %i)
      return %1
    """
    assert_becomes(before, after, join_subscripts)


def test_a_write_that_nothing_else_shows_becomes_a_value():
    text = """
    def forward(%x):
      %y = aten::exp(%x)
      %z = aten::relu{}(%y)
      return %z
    """
    assert_becomes(text.format("_"), text.format(""), resolve_mutation)


def test_a_write_into_an_argument_becomes_an_assignment():
    before = """
    def forward(%x):
      %row = x2gen::subscript[index](%x, 0)
      %1 = aten::zero_(%row)
      return %x
    """
    after = """
    def forward(%x):
      x2gen::assign[index](%x, 0, 0)
      return %x
    """
    assert_becomes(before, after, resolve_mutation)


def test_strides_are_not_read_where_paddle_may_lay_out_otherwise():
    text = """
    def forward(%x):
      %turned = aten::t(%x)
      %y = aten::{}(%turned)
      %step: int = aten::stride.int(%y, 0)
      return %step
    """
    assert not run(text.format("contiguous"), keep_strides).problems
    assert run(text.format("exp"), keep_strides).problems


def test_an_ordinary_operator_works_on_the_levels_of_a_quantised_tensor():
    text = """
    def forward(%x):
      %q = aten::quantize_per_tensor(%x, 0.5, 3, 13)
      %r = aten::relu(%q)
      %y = aten::dequantize.self(%r)
      return %y
    """
    forward = run(text, lower_quantised_tensors).root.methods["forward"]
    steps = [layer.kernel.partition("::")[2] for layer in forward.body.layers]
    assert steps == ["quantise", "levels", "relu", "with_levels", "dequantise"]


def test_traced_sizes_become_numbers_and_are_read_once():
    before = """
    def forward(%x):
      %1: int = aten::size.int(%x, 0)
      %2 = prim::NumToTensor.Scalar(%1)
      %3: int = aten::size.int(%x, 0)
      %4 = prim::NumToTensor.Scalar(%3)
      %5 = aten::mul.Tensor(%2, %4)
      %6: int = aten::Int.Tensor(%5)
      return %6
    """
    after = """
    def forward(%x):
      %1: int = aten::size.int(%x, 0)
      %2: int = aten::mul.int(%1, %1)
      return %2
    """
    passes = infer_facts, unbox_scalars, merge_repeated_sizes
    assert_becomes(before, after, *passes, traced=True)


def test_a_cast_goes_only_where_the_dtype_is_known_to_stay():
    before = """
    def forward(%x):
      %y = aten::linear(%x, self.weight)
      %z = aten::to.dtype(%y, {})
      return %z
    """
    after = """
    def forward(%x):
      %y = aten::linear(%x, self.weight)
      return %y
    """
    passes = infer_facts, apply_rewrites
    assert_becomes(before.format(6), after, *passes, weight=(2, 2))
    assert_becomes(before.format(7), None, *passes, weight=(2, 2))


def test_dropout_that_is_never_on_is_dropped():
    text = """
    def forward(%x):
      %y = aten::dropout(%x, 0.5, {})
      return %y
    """
    assert_becomes(text.format(False), "def forward(%x):\n  return %x", drop_idle_work)
    assert_becomes(text.format(True), None, drop_idle_work)


def test_a_dtype_gets_its_name():
    text = """
    def forward(%x):
      %y = aten::to.dtype(%x, {!r})
      return %y
    """
    assert_becomes(text.format(7), text.format("float64"), type_dtype_values)


def test_a_result_that_only_shifts_an_input_is_copied():
    text = """
    def forward(%x):
      %y = aten::add.Scalar(%x, 1)
      return %y
    """
    body = run(text, copy_shifted_results).root.methods["forward"].body
    assert [layer.kernel for layer in body.layers] == ["aten::add", "aten::clone"]
    assert body.results == body.layers[-1].outputs


def test_a_loop_over_a_constant_list_survives_folding():
    before = """
    def forward(%x):
      %count: int = aten::len.t([2, 3])
      %y = prim::Loop(%count, %x)
        block(%i: int, %a):
          %factor: int = aten::__getitem__.t([2, 3], %i)
          %b = aten::mul.Scalar(%a, %factor)
          continue %b
      return %y
    """
    after = """
    def forward(%x):
      %y = prim::Loop([2, 3], %x)
        block(%factor: int, %a):
          %b = aten::mul.Scalar(%a, %factor)
          continue %b
      return %y
    """
    assert_becomes(before, after, fold_constants, restore_iteration)


def test_a_write_is_cast_back_only_where_its_dtype_may_change():
    text = """
    def forward(%x, %other):
      %y = aten::exp(%x)
      %z = aten::add_.Tensor(%y, {})
      return %z
    """
    for operand, steps in {"%other": 3, "%y": 2, "1": 2}.items():
        body = run(text.format(operand), resolve_mutation).root.methods["forward"].body
        assert len(body.layers) == steps
