"""Turn counted loops back into `for` over a range, a sequence, `zip` or `enumerate`."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.ir import edit, types
from x2gen.ir.graph import (
    LOOP,
    Block,
    Const,
    Function,
    Layer,
    Operand,
    Value,
    const,
    fixed_items,
    prim,
    producer,
)
from x2gen.ir.program import Program
from x2gen.ir.schema import kernels
from x2gen.ir.subscript import INDEX, SUBSCRIPT
from x2gen.ir.types import Type
from x2gen.optimizer.phase import Condition
from x2gen.optimizer.simplify import simplify

_ENDLESS = const(2**63 - 1)
_ITERABLE = Type("iterable")


def restore_iteration(program: Program) -> None:
    for function in program.functions():
        if any(layer.kernel == LOOP for layer in function.body.walk()):
            _restore(function)


def _restore(function: Function) -> None:
    private = _PrivateLists(function)

    def rule(loop: Layer) -> list[Layer] | None:
        if not _is_counted(loop):
            return None
        made = _over_sequences(loop, private)
        made = _over_range(loop) if made is None else made
        if made:
            loop.args[0] = made[-1].output
        return [*made, loop]

    edit.rewrite(function.body, rule)
    simplify(function)


def _counts(loop: Layer) -> list[Operand]:
    """The lengths whose least the loop runs to. `enumerate` adds an endless one."""
    shortest = producer(loop.args[0], "prim::min")
    counts = (shortest and fixed_items(shortest.args[0])) or loop.args[:1]
    return [count for count in counts if count != _ENDLESS]


def _over_range(loop: Layer) -> list[Layer]:
    counts, body = _counts(loop), loop.blocks[0]
    count = counts[0] if len(counts) == 1 else loop.args[0]
    bounds = [count]
    users = body.params[0].uses
    derived = users[0] if len(users) == 1 and isinstance(users[0], Layer) else None
    if derived and derived.kernel == "aten::__derive_index" and derived in body.layers:
        start, step = derived.args[1:]
        length = producer(count, "aten::__range_length")
        if length and length.args[::2] == [start, step]:
            bounds = length.args
        elif type(count) is Const and type(start) is Const and type(step) is Const:
            bounds = [start, const(start.value + count.value * step.value), step]
        if len(bounds) > 1:
            _take_as_item(loop, derived)
    return [prim("x2gen::range", list(bounds), Value(_ITERABLE))]


def _over_sequences(loop: Layer, private: _PrivateLists) -> list[Layer] | None:
    body = loop.blocks[0]
    reads: list[Layer] = []
    for count in _counts(loop):
        length = producer(count, "aten::len")
        sequence = length.args[0] if length else None
        read = sequence and _item_read(loop, sequence, reads)
        if not read or not _keeps_length(loop, read.args[0], private):
            return None
        reads.append(read)
    if not reads:
        return None
    sequences = [read.args[0] for read in reads]
    index = body.params[0]
    counted = any(user not in reads for user in index.uses)
    if not counted and len(reads) == 1:
        _take_as_item(loop, reads[0])
        loop.args[0] = sequences[0]
        return []
    body.layers = [layer for layer in body.layers if layer not in reads]
    items = [read.output for read in reads]
    made = []
    if len(items) > 1:
        made.append(prim("x2gen::zip", sequences, Value(_ITERABLE)))
        sequences, items = [made[0].output], [_unpacked(loop, items)]
    if counted:
        made.append(prim("x2gen::enumerate", sequences, Value(_ITERABLE)))
        items = [_unpacked(loop, [index, *items])]
    body.params[0] = items[0]
    return made


def _unpacked(loop: Layer, items: list[Value]) -> Value:
    packed = Value(Type("tuple", tuple(item.type for item in items)))
    loop.blocks[0].layers.insert(0, prim("prim::TupleUnpack", [packed], *items))
    return packed


def _take_as_item(loop: Layer, read: Layer) -> None:
    body = loop.blocks[0]
    body.layers.remove(read)
    body.params[0] = read.output
    body.params[0].producer = None


def _item_read(loop: Layer, sequence: Operand, taken: list[Layer]) -> Layer | None:
    """The read of `sequence[index]` that opens the body."""
    body = loop.blocks[0]
    for layer in body.layers:
        reads = layer.kernel == "aten::__getitem__" and sequence.type.kind == "list"
        reads |= layer.schema is SUBSCRIPT and layer.pattern == (INDEX,)
        if reads and layer.args == [sequence, body.params[0]] and layer not in taken:
            return layer
        if effects.has_effect(layer):
            break
    return None


def _keeps_length(loop: Layer, sequence: Operand, private: _PrivateLists) -> bool:
    """TorchScript counts the items once; Python's `for` would see added ones."""
    if sequence.type.kind != "list" or isinstance(sequence, Const):
        return True
    for layer in loop.blocks[0].walk():
        changed = effects.written(layer)
        if any(callee.acts for callee in layer.callees):
            changed = layer.args
            if not isinstance(sequence, Value) or producer(sequence, "prim::GetAttr"):
                return False
        for other in changed:
            if sequence.type in other.type.walk() and not private.holds(loop, other):
                return False
    return True


class _PrivateLists:
    """The new lists that are only added to until a loop ends: nothing else is one."""

    def __init__(self, function: Function) -> None:
        self.made: dict[Operand, int] = {}
        self.escaped: dict[Operand, int] = {}
        self.span: dict[Layer, range] = {}  # from the start of its block to its end
        self.time = 0
        self.scan(function.body)

    def scan(self, block: Block) -> None:
        start = self.time
        for layer in block.layers:
            for operand in layer.args[layer.kernel in _ADDS :]:
                self.escaped.setdefault(operand, self.time)
            if layer.kernel == "prim::ListConstruct":
                self.made[layer.output] = self.time
            for inner in layer.blocks:
                self.scan(inner)
                for result in inner.results:
                    self.escaped.setdefault(result, self.time)
            self.time += 1
            self.span[layer] = range(start, self.time)

    def holds(self, loop: Layer, items: Operand) -> bool:
        span = self.span[loop]
        is_new = self.made.get(items, -1) in span
        return is_new and self.escaped.get(items, span.stop) >= span.stop


_ADDS = kernels("append insert extend")


def _is_counted(layer: Layer) -> bool:
    return layer.kernel == LOOP and layer.args[0].type == types.INT


ITERATES = Condition("each `for` has an iterable", _is_counted)
