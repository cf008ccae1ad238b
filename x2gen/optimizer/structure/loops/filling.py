"""Write a list of equal items, such as an empty cache, as one item times a count."""

from __future__ import annotations

from dataclasses import replace

from x2gen.ir import edit, types
from x2gen.ir.graph import (
    IF,
    Block,
    Exit,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
    producer,
)
from x2gen.ir.program import Program
from x2gen.optimizer.dead_code import remove_dead_code
from x2gen.optimizer.structure.sequences import LENGTH


def repeat_equal_items(program: Program) -> None:
    for method in program.root.methods.values():
        lists = [layer for layer in method.body.walk() if _has_equal_tuples(layer)]
        for built in lists if method.is_traced else ():
            layers, count = [built], const(len(built.args))
            if paired := _paired_layers(built.output):
                layers.append(Layer(LENGTH, [paired], [count := Value(types.INT)]))  # type: ignore[assignment]
            whole, one = built.output, replace(built.output, name="")
            built.args, built.outputs = built.args[:1], [one]
            edit.splice([built], [*layers, prim("aten::mul", [one, count], whole)])
        if lists and method.is_traced:
            remove_dead_code(method)


def _has_equal_tuples(built: Layer) -> bool:
    if built.kernel != "prim::ListConstruct" or built.is_fixed or not built.args[1:]:
        return False
    items = [producer(item, "prim::TupleConstruct") for item in built.args]
    return all(item and items[0] and item.args == items[0].args for item in items)


def _paired_layers(items: Operand) -> Member | None:
    """The list of layers, as this method reaches it, that must be as long."""
    for user in dict.fromkeys(items.uses) if isinstance(items, Value) else ():
        found = None
        if isinstance(user, Block):
            if isinstance(branch := user.parent, Layer) and branch.kernel == IF:
                if user.exit is Exit.YIELD:
                    found = _paired_layers(branch.outputs[user.results.index(items)])
        elif user.schema is LENGTH:
            tests = (
                u for u in user.output.uses if getattr(u, "kernel", "") == "aten::eq"
            )
            lengths = (producer(test.args[1], LENGTH.name) for test in tests)  # type: ignore[union-attr]
            found = next(
                (n.args[0] for n in lengths if n and type(n.args[0]) is Member), None
            )
        elif len(user.callees) == 1 and isinstance(receiver := user.args[0], Member):
            inner = _paired_layers(user.callees[0].params[user.args.index(items)])
            found = inner and replace(inner, path=receiver.path + inner.path)
        if isinstance(found, Member):
            return found
    return None
