"""Which instances share a class, and what becomes of their differences."""

import ast

import pytest
from support.ir import read

from x2gen.ir.code import Effect
from x2gen.ir.graph import Member
from x2gen.ir.printer import program_text
from x2gen.ir.program import Module, Program
from x2gen.ir.types import Type
from x2gen.optimizer.structure.sharing import share_classes
from x2gen.optimizer.structure.spelling import spell_layers


def block(*lines, x="tensor"):
    """A module whose `forward` takes %x and returns %y."""
    return read("\n".join([f"def forward(%x: {x}):", *lines, "return %y"])).root


def with_child(module, child):
    """The module's first layer calls the child."""
    child.type = Type("module", name="Child")
    module.children["inner"] = child
    call = module.methods["forward"].body.layers[0]
    call.args.insert(0, Member(("inner",), child.type, child))
    call.callees = [child.methods["forward"]]
    return module


def shared(*instances):
    root = Module(Type("module", name="Root"), (), children=dict(zip("abc", instances)))
    for module in root.walk():
        for name, child in module.children.items():
            child.path = (*module.path, name)
    program = Program(root)
    spell_layers(program)
    share_classes(program)
    assert not program.problems
    return program


def classes(program):
    return [" ".join(m.label for m in c.instances) for c in program.classes[:-1]]


@pytest.mark.parametrize(
    "line, first, second, name, values",
    [
        ("aten::softmax.int(%x, {})", 1, 2, "dim", [1, 2]),
        ("aten::layer_norm(%x, {})", [4], [6], "normalized_shape", [[4], [6]]),
        ("aten::mul.Scalar(%x, {})", 0.5, 2.0, "scale", [0.5, 2.0]),
        ("aten::permute(%x, {})", [1, 0, 2], [2, 0, 1], "dims", [[1, 0, 2], [2, 0, 1]]),
    ],
)
def test_a_literal_that_differs_becomes_an_attribute(line, first, second, name, values):
    a, b = (
        block(f"%y = {line.format(value)}", x="tensor<float32, rank 3>")
        for value in (first, second)
    )
    text = program_text(shared(a, b))
    assert "class a, b\n" in text and f"# self.{name}\n" in text
    assert [a.attributes, b.attributes] == [{name: value} for value in values]


def test_literals_that_differ_alike_are_one_attribute():
    a, b = (
        block(
            f"%1 = aten::softmax.int(%x, {dim})",
            "%2 = aten::unsqueeze(%1, 0)",
            f"%y = aten::softmax.int(%2, {dim})",
        )
        for dim in (1, 2)
    )
    assert program_text(shared(a, b)).count("# self.dim\n") == 2
    assert a.attributes == {"dim": 1}


def test_equal_layers_are_spelled_from_what_holds_for_all():
    kinds = (
        "tensor<float32, rank 2>",
        "tensor<int64, rank 2>",
        "tensor<float32, rank 2>",
    )
    program = shared(*(block("%y = aten::sin(%x)", x=x) for x in kinds))
    assert classes(program) == ["a b c"]
    (sine,) = program.root.children["a"].methods["forward"].body.layers
    assert "ops.sin(x)" == ast.unparse(
        sine.code.filled(lambda _: ast.Name("x"))[0].value
    )


def test_other_facts_and_layers_that_give_the_same_code_share():
    a = block("%y = aten::sin(%x)", x="tensor<float32, rank 2>")
    b = block(
        "%1: tensor<float64, rank 4> = prim::unchecked_cast(%x)",
        "%y = aten::sin(%1)",
        x="tensor<float64, rank 4>",
    )
    assert classes(shared(a, b)) == ["a b"] and not a.attributes


def test_other_operands_are_kept_apart():
    lines = ("%y = aten::matmul(%x, %1)", "%y = aten::matmul(%1, %x)")
    program = shared(*(block("%1 = aten::sin(%x)", line) for line in lines))
    assert classes(program) == ["a", "b"]


def calling(child):
    lines = ("%1 = prim::CallMethod[forward](%x)", "%y = aten::sin(%1)")
    return with_child(block(*lines), child)


def test_a_child_that_one_instance_lacks_is_skipped():
    full = calling(block("%y = aten::cos(%x)"))
    assert classes(shared(block("%y = aten::sin(%x)"), full)) == ["b.inner", "b a"]
    branch, _ = full.methods["forward"].body.layers
    assert ast.unparse(branch.code.trees[0]) == "self.inner is None"
    assert [len(block.layers) for block in branch.blocks] == [0, 1]


def test_a_call_has_the_strongest_effect_of_any_instance():
    quiet, loud = (block("%y = aten::cos(%x)") for _ in range(2))
    quiet.methods["forward"].acts = False
    first = calling(quiet)
    shared(first, calling(loud))
    assert first.methods["forward"].body.layers[0].code.effect is Effect.WRITES
