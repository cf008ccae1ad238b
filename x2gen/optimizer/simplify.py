"""Fold constants and drop dead code: the clean-up that any pass may call."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    LOOP,
    UNDEFINED,
    Block,
    Const,
    Exit,
    Function,
    Layer,
    Operand,
    Value,
    const,
    fixed_items,
    producer,
)
from x2gen.ir.program import Program
from x2gen.ir.types import Type
from x2gen.optimizer.dead_code import remove_dead_code
from x2gen.optimizer.evaluation import evaluate
from x2gen.optimizer.phase import Condition


def fold_constants(program: Program) -> None:
    for function in program.functions():
        simplify(function)


def simplify(function: Function) -> None:
    while fold(function.body):
        pass
    remove_dead_code(function)


def fold(body: Block) -> bool:
    """One sweep. Returns whether another might find more."""
    folder = _Folder()
    folder.block(body)
    return folder.changed


class _Folder:
    def __init__(self) -> None:
        self.mapping: edit.Substitution = {}
        self.changed = False

    def block(self, block: Block) -> None:
        layers: list[Layer] = []
        end = self.run(block, layers)
        block.layers, block.exit = layers, end.exit
        block.results = [edit.resolve(result, self.mapping) for result in end.results]

    def run(self, block: Block, out: list[Layer]) -> Block:
        """Fold the layers into `out`. Returns the block whose exit ends them."""
        for layer in block.layers:
            if self.mapping:
                layer.args = [edit.resolve(arg, self.mapping) for arg in layer.args]
            if layer.kernel == IF:
                if end := self.branch(layer, out):
                    return end
            elif layer.kernel == LOOP:
                if end := self.loop(layer, out):
                    return end
            elif (known := self.outputs_of(layer)) is not None:
                self.bind(layer.outputs, known)
            else:
                out.append(layer)
                if layer.kernel == "prim::RaiseException":
                    return Block(exit=Exit.NEVER)
        return block

    def bind(self, values: list[Value], operands: list[Operand]) -> None:
        self.changed = True
        for value, operand in zip(values, operands):
            self.mapping[value] = operand = edit.resolve(operand, self.mapping)
            if isinstance(operand, Value) and operand.producer and not operand.name:
                operand.name = value.name

    def outputs_of(self, layer: Layer) -> list[Operand] | None:
        kernel, args = layer.kernel, layer.args
        if kernel == "aten::len" and isinstance(args[0], Const) and args[0].value:
            if isinstance(args[0].value, list) and _counts_loop(layer.output):
                return None  # it tells which list the loop runs over
        if kernel in ("prim::ListConstruct", "prim::TupleConstruct"):
            return self.container(layer)
        if kernel in _TAKES_APART and (items := self.items(args[0])) is not None:
            if kernel == "aten::len":
                return [const(len(items))]
            if kernel.endswith("Unpack"):
                return items if len(items) == len(layer.outputs) else None
            index = getattr(args[1], "value", None)
            if isinstance(index, int) and -len(items) <= index < len(items):
                return [items[index]]
        known = evaluate(layer, args) if len(layer.outputs) == 1 else None
        return None if known is None else [known]

    def container(self, layer: Layer) -> list[Operand] | None:
        output = layer.output
        is_list = layer.kernel == "prim::ListConstruct"
        if is_list:
            layer.is_fixed = effects.is_read_only(output)
            if not layer.is_fixed:
                return None
        values = [arg.value for arg in layer.args if isinstance(arg, Const)]
        if len(values) < len(layer.args) or output.type.name or ... in values:
            return None
        return [Const(values if is_list else tuple(values), output.type)]

    def items(self, operand: Operand) -> list[Operand] | None:
        if isinstance(operand, Const) and isinstance(operand.value, list | tuple):
            kinds = operand.type.args
            kinds = kinds * len(operand.value) if type(operand.value) is list else kinds
            loose = ("union", "any")
            return [
                const(item) if kind.kind in loose else Const(item, kind)
                for item, kind in zip(operand.value, kinds)
            ]
        built = producer(operand, "prim::TupleConstruct")
        return built.args if built else fixed_items(operand)

    def branch(self, layer: Layer, out: list[Layer]) -> Block | None:
        """Returns the end of the enclosing block, if no path gets past the `if`."""
        condition = layer.args[0]
        if isinstance(condition, Const):
            self.changed = True
            return self.splice(layer, layer.blocks[not condition.value], out)
        then, otherwise = layer.blocks
        self.block(then)
        if then.exit is not Exit.YIELD:
            # The other branch needs no nesting.
            out.append(layer)
            end = self.splice(layer, otherwise, out)
            layer.blocks, layer.outputs = [then, Block()], []
            return end
        self.block(otherwise)
        yielding = [block for block in layer.blocks if block.exit is Exit.YIELD]
        inside = _defined_in(layer) if layer.outputs else set()
        for index in reversed(range(len(layer.outputs))):
            given = [block.results[index] for block in yielding]
            wanted = layer.outputs[index].type
            same = _sole([_unrefined(operand, wanted) for operand in given], inside)
            if same is not None:
                self.bind([layer.outputs.pop(index)], [same])
                for block in yielding:
                    del block.results[index]
        out.append(layer)
        return None

    def splice(self, layer: Layer, chosen: Block, out: list[Layer]) -> Block | None:
        end = self.run(chosen, out)
        if end.exit is not Exit.YIELD:
            return end
        if layer.outputs:
            self.bind(layer.outputs, end.results)
        return None

    def loop(self, loop: Layer, out: list[Layer]) -> Block | None:
        count, *initial = loop.args
        if isinstance(count, Const) and type(count.value) is int and count.value <= 0:
            self.bind(loop.outputs, initial)
            return None
        body = loop.blocks[0]
        self.block(body)
        out.append(loop)
        exits = edit.loop_exits(loop)
        breaks = [block for block in exits if block.exit is Exit.BREAK]
        if count == const(None) and not breaks:
            return Block(exit=Exit.NEVER)
        inside = _defined_in(loop)
        for index, (param, start) in enumerate(zip(body.params[1:], initial)):
            again = [b.results[index] for b in exits if b.exit is Exit.CONTINUE]
            changes = [r for r in again if r not in (param, start, UNDEFINED)]
            if changes:
                continue
            if param.uses:
                self.changed = True
                edit.replace_uses(param, start)
            last = [block.results[index] for block in breaks]
            same = _sole(last if count == const(None) else [*last, start], inside)
            if same is not None and loop.outputs[index].uses:
                self.bind([loop.outputs[index]], [same])
        return None


_TAKES_APART = {
    "prim::ListUnpack",
    "prim::TupleUnpack",
    "prim::TupleIndex",
    "aten::__getitem__",
    "aten::len",
}


def _counts_loop(count: Value) -> bool:
    """Directly, or as one of the lengths whose least `zip` takes."""
    match count.uses:
        case [Layer(kernel="prim::ListConstruct" | "prim::min") as user]:
            return _counts_loop(user.output)
        case [Layer(kernel="prim::Loop") as loop]:
            return loop.args[0] is count
    return False


def _defined_in(layer: Layer) -> set[Operand]:
    """The values inside the layer that one of its exits can give."""
    blocks = layer.blocks
    if layer.kernel == LOOP:
        blocks = list(blocks[0].blocks())
    found: set[Operand] = {param for block in blocks for param in block.params}
    return found | {v for block in blocks for l in block.layers for v in l.outputs}


def _unrefined(operand: Operand, wanted: Type) -> Operand:
    """An optional that a branch narrowed, and hands on as an optional, is unchanged."""
    cast = producer(operand, "prim::unchecked_cast")
    return cast.args[0] if cast and cast.args[0].type == wanted else operand


def _sole(candidates: list[Operand], inside: set[Operand]) -> Operand | None:
    """The one operand that all candidates are, if it can be read after the layer."""
    given = [operand for operand in candidates if operand is not UNDEFINED]
    if not given:
        return UNDEFINED
    same = all(operand == given[0] for operand in given)
    return given[0] if same and given[0] not in inside else None


def _is_decided(layer: Layer) -> bool:
    return layer.kernel == IF and isinstance(layer.args[0], Const)


FOLDED = Condition("no branch tests a constant", _is_decided)
