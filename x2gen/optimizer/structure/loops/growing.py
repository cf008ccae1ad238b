"""Give back the one list that a dense block adds to. A trace builds it anew each round."""

from __future__ import annotations

from functools import reduce

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import Block, Function, Layer, Member, Operand, Value
from x2gen.ir.types import Facts
from x2gen.optimizer.structure import sequences

_LEAST_ROUNDS = 3


def restore_growing_lists(function: Function, block: Block) -> None:
    chains: dict[tuple[Operand, ...], list[Layer]] = {}  # by the items of the last list
    place = {layer: index for index, layer in enumerate(block.layers)}
    for layer in block.layers:
        if layer.kernel == "prim::ListConstruct" and _is_only_read(layer.output):
            chain = chains.pop(tuple(layer.args[:-1]), [])
            reads = (place.get(use) for use in chain[-1].output.uses) if chain else ()  # type: ignore[arg-type]
            is_done = all(read is not None and read < place[layer] for read in reads)
            follows = chain and is_done and _is_from_item(function, layer.args[-1])
            chains[tuple(layer.args)] = [*chain, layer] if follows else [layer]
    for first, *later in chains.values():
        if len(later) >= _LEAST_ROUNDS - 1:
            items, first.is_fixed = first.output, False
            items.facts = reduce(Facts.join, (item.facts for item in later[-1].args))
            items.name = "features"
            for built in later:
                edit.replace_uses(built.output, items)
                edit.splice([built], [sequences.append(items, built.args[-1])])


def _is_only_read(items: Value) -> bool:
    """By an operator that takes any length, or by a child that does not keep it."""
    return items.type.holds_tensors and all(
        sequences.joins(user)
        or isinstance(user, Layer)
        and user.callees
        and all(
            effects.is_read_only(callee.params[user.args.index(items)])
            for callee in user.callees
        )
        for user in items.uses
    )


def _is_from_item(function: Function, item: Operand) -> bool:
    call = item.producer if isinstance(item, Value) else None
    called = call.args[0] if call and call.kernel == "prim::CallMethod" else None
    if not isinstance(called, Member) or not called.path:
        return False
    return bool(function.owner.descend(called.path[:-1]).is_list)
