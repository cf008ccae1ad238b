"""Which lists of blocks may have any length."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from x2gen.emitters.members import Members
from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.sizing import Dims, SizeFacts, Sizes
from x2gen.ir.graph import (
    LOOP,
    Const,
    Layer,
    Member,
    Operand,
    Value,
    const,
    fixed_items,
    producer,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import kernels
from x2gen.ir.types import INT
from x2gen.ir.weights import Weight

_MOST_LISTS = 4
_ITEMS = "x2gen::items_from"
_CHANGE_LISTS = kernels("append insert extend")
_PASS_ON = kernels("append prim::TupleConstruct prim::DictConstruct x2gen::check")


def repeated_blocks(root: Module, found: SizeFacts) -> dict[Module, Size]:
    """The lists of like blocks, each of which gives the shape that it takes."""
    is_same = found.equations.are_same
    keeps: dict[Module, list[bool]] = defaultdict(list)
    for module, args, result in found.calls:
        taken = list(_tensors(tuple(args)))
        made = (dims for dims in _tensors(result) if not any(dims is t for t in taken))
        pairs = ((a.sizes, b.sizes) for a in made for b in taken)
        keeps[module].append(
            any(len(a) == len(b) and all(map(is_same, a, b)) for a, b in pairs)
        )
    lists = [module for module in root.walk() if module.is_numbered]
    holders = Counter(w for module in root.walk() for w in module.weights.values())
    for alias in (alias for module in root.walk() for alias in module.aliases.values()):
        holders.update(w for m in alias.target.walk() for w in m.weights.values())
    even = [
        container
        for container in lists
        if _is_uniform(container, holders)
        and all(
            keeps[item] and all(keeps[item]) for item in container.children.values()
        )
    ]
    # One stage of several would be an odd thing to ask for.
    uneven = {c.children["0"].type.name for c in lists if c not in even}
    even = [c for c in even if c.children["0"].is_library or _kind(c) not in uneven]
    even = [c for c in even if not any(o in c.walk() for o in even if o is not c)]
    return {c: Size.new(len(c.children)) for c in even if len(even) <= _MOST_LISTS}


def _kind(container: Module) -> str:
    return container.children["0"].type.name


def _tensors(state: Sizes) -> Iterator[Dims]:
    if isinstance(state, Dims):
        yield state
    for part in state if isinstance(state, tuple) else ():
        yield from _tensors(part)


def _is_uniform(container: Module, holders: Counter[Weight]) -> bool:
    """No other code names an item: to tie it, freeze it or set its mode."""
    outlines = {
        repr(
            [(m.type.name, [w.shape for w in m.weights.values()]) for m in item.walk()]
        )
        for item in container.children.values()
    }
    inside = list(container.walk())
    weights = [w for module in inside for w in module.weights.values()]
    return (
        len(container.children) > 1
        and len(outlines) == len({w.trainable for w in weights if w.is_parameter}) == 1
        and len({module.training for module in inside} - {None}) < 2
        and not any(module.aliases for module in inside)
        and all(holders[weight] == 1 for weight in weights)
    )


def confirm_depths(program: Program) -> None:
    """Once loops are rolled: the code must do nothing with a list but run through it."""
    if not any(module.depth for module in program.root.walk()):
        return
    functions = program.functions(skip=Members(program).is_ready_made)
    counts_items = any(_counts_items(x) for f in functions for x in f.body.walk())
    for function in functions:
        for block in function.body.blocks():
            for user in (*block.layers, block):
                read = user.args if isinstance(user, Layer) else block.results
                for member in (op for op in read if isinstance(op, Member)):
                    is_whole = isinstance(user, Layer) and _takes_all(
                        user, counts_items
                    )
                    _check_use(function.owner, member, is_whole)


def _check_use(owner: Module, member: Member, is_whole: bool) -> None:
    for name in member.path:
        if name in owner.children:
            owner.depth = None
        owner = owner.children.get(name, owner)
    if member.target is owner and not is_whole:
        owner.depth = None


def _takes_all(user: Layer, counts_items: bool) -> bool:
    """Lists may go in and out, with an item for each block, if no code counts on them."""
    if user.callees or user.kernel == "aten::len":
        return True
    if user.kernel != _ITEMS or user.args[1:] != [const(0)]:
        return False
    (loop,) = user.output.uses
    has_lists = isinstance(loop, Layer) and loop.kernel == "x2gen::zip"
    if isinstance(loop, Layer) and has_lists:
        others = (producer(arg, _ITEMS) for arg in loop.args if arg is not user.output)
        if not all(
            o and type(o.args[0]) is Value and not fixed_items(o.args[0])
            for o in others
        ):
            return False
        (loop,) = loop.output.uses
    if not (isinstance(loop, Layer) and loop.kernel == LOOP):
        return False
    has_lists |= any(inner.kernel in _CHANGE_LISTS for inner in loop.walk())
    return not (has_lists and counts_items)


def _counts_items(layer: Layer) -> bool:
    """Whether it may rely on how many tensors a list has."""
    if layer.kernel == "prim::ListConstruct":
        is_passed = any(getattr(u, "callees", True) for u in layer.output.uses)
        return _is_tensor_list(layer.output) and len(layer.args) > 1 and is_passed
    lists = [arg for arg in layer.args if _is_tensor_list(arg) and not fixed_items(arg)]
    if layer.kernel == "aten::len":
        read = (op for u in layer.output.uses for op in getattr(u, "args", ()))
        return bool(lists) and any(
            isinstance(op, Const) and op.type == INT for op in read
        )
    if layer.kernel == "aten::__getitem__":
        return bool(lists) and layer.args[1] not in (const(0), const(-1))
    if layer.kernel == "aten::mul" and _is_tensor_list(layer.output):
        return isinstance(layer.args[1], Const)
    if layer.kernel == _ITEMS:
        return bool(lists) and layer.args[1:] != [const(0)]
    return bool(lists) and not (
        layer.callees or layer.blocks or layer.kernel in _PASS_ON
    )


def _is_tensor_list(operand: Operand) -> bool:
    """But for the pieces of a tensor, which have nothing to do with blocks."""
    made = operand.producer if isinstance(operand, Value) else None
    is_cut = bool(made and not made.schema.plain)
    return operand.type.kind == "list" and operand.type.holds_tensors and not is_cut
