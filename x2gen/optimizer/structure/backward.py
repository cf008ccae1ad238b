"""Part a custom function's backward from its forward, as a `PyLayer` has them."""

from __future__ import annotations

from x2gen.emitters.members import Members
from x2gen.emitters.namespace import Namespace
from x2gen.ir import edit
from x2gen.ir.graph import (
    INCOMING,
    WITH_BACKWARD,
    Block,
    Exit,
    Function,
    Layer,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.program import Program
from x2gen.ir.types import ANY, TENSOR, Type
from x2gen.optimizer.structure.spelling import spell

_CONTEXT_NAMES = """apply backward container forward inputs materialize_grads name
non_differentiable save_for_backward saved_tensor""".split()


def part_backwards(program: Program) -> None:
    for function in program.functions():
        if ends := [x for x in function.body.layers if x.kernel == WITH_BACKWARD]:
            function.backward = _parted(function, ends)
            if ends[0].name:
                _only_raise(program, function, ends[0].name)


def set_aside_refused_backwards(program: Program) -> None:
    """The model still serves, and raises when it is asked for that gradient."""
    for function in program.functions():
        if function.backward and (problems := function.backward.problems):
            program.problems = [p for p in program.problems if p not in problems]
            function.backward.problems = ()
            _only_raise(program, function, str(problems[0]))
            spell(program, function.backward, Members(program))


def _only_raise(program: Program, function: Function, cause: str) -> None:
    assert function.backward
    label = f"{function.name}.backward"
    program.unconverted[label] = f"{label}() is not converted, and raises. {cause}"
    function.backward.only_raise(f"x2gen could not convert {label}. {cause}")


def _parted(function: Function, ends: list[Layer]) -> Function:
    body = function.body
    given = ends[0].args[1 + len(ends) :]
    gradients = [
        [*given[n:], const(None)][0]
        for n, param in enumerate(function.params)
        if param.type == TENSOR
    ]
    edit.substitute(body, {end.output: end.args[0] for end in ends})
    seeds = [layer for layer in body.layers if layer.kernel == INCOMING]
    turn = body.layers.index(seeds[0])
    rest = [x for x in body.layers[turn:] if x.kernel not in (INCOMING, WITH_BACKWARD)]
    late = _needed(rest, body.results)
    backward = Block([Value(ANY, "ctx"), *(x.output for x in seeds)], exit=Exit.RETURN)
    for seed in backward.params:
        seed.producer = None
    body.layers = [*body.layers[:turn], *(x for x in rest if x in late)]
    backward.layers = [layer for layer in rest if layer not in late]
    backward.results = gradients
    if gradients[1:]:
        type_ = Type("tuple", tuple(gradient.type for gradient in gradients))
        backward.layers.append(prim("prim::TupleConstruct", gradients, Value(type_)))
        backward.results = [backward.layers[-1].output]
    _hand_over(body, backward)
    return Function("backward", backward, backward.results[0].type, is_traced=True)


def _needed(layers: list[Layer], results: list[Operand]) -> set[Layer]:
    found, read = set(), set(results)
    for layer in reversed(layers):
        if read.intersection(layer.outputs):
            found.add(layer)
            read.update(edit.read_by(layer))
    return found


def _hand_over(forward: Block, backward: Block) -> None:
    """What backward reads of forward goes through `ctx`."""
    read = set(edit.operands(backward))
    made = [*forward.params, *(v for layer in forward.layers for v in layer.outputs)]
    kept = {v: Value(v.type, v.name, facts=v.facts) for v in made if v in read}
    edit.substitute(backward, dict(kept.items()))
    context, names = Value(ANY, "ctx"), Namespace(_CONTEXT_NAMES)
    forward.params = [context, *forward.params]
    loads = []
    if tensors := [value for value in kept if value.type == TENSOR]:
        forward.layers.append(prim("x2gen::save_for_backward", [context, *tensors]))
        saved = Value(Type("tuple", (TENSOR,) * len(tensors)))
        loads.append(prim("x2gen::saved_tensors", [backward.params[0]], saved))
        loads.append(prim("prim::TupleUnpack", [saved], *map(kept.pop, tensors)))
    for value, copy in kept.items():
        name = names.take(value.name, "size" if value.type.kind == "int" else "value")
        forward.layers.append(prim("prim::SetAttr", [context, value], name=name))
        loads.append(prim("prim::GetAttr", [backward.params[0]], copy, name=name))
    backward.layers[:0] = loads
