"""Turn exit flags back into `break`, `continue` and early `return`.

TorchScript has none of the three. It sets a flag, and guards all that follows by it.
Each path that sets a flag to a constant is followed ahead: if it reaches an exit
without doing anything, it takes that exit at once, and folding removes the flag.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from x2gen.analysis import effects
from x2gen.ir.graph import (
    IF,
    LOOP,
    LOOP_TESTS,
    UNDEFINED,
    Block,
    Const,
    Exit,
    Form,
    Function,
    Layer,
    Operand,
    Value,
    const,
)
from x2gen.ir.program import Program
from x2gen.optimizer.evaluation import evaluate
from x2gen.optimizer.phase import Condition
from x2gen.optimizer.simplify import simplify

# Where control is: each enclosing block, and the position of the layer it is inside.
_Stack = list[tuple[Block, int]]


def thread_exits(program: Program) -> None:
    for function in program.functions():
        while _thread(function):
            simplify(function)


def _thread(function: Function) -> bool:
    changed = False
    for block, stack in list(_ends(function.body, [])):
        if found := _exit_ahead(block, stack):
            block.exit, block.results = found
            changed = True
    return changed


def _exit_ahead(block: Block, stack: _Stack) -> tuple[Exit, list[Operand]] | None:
    sets_flag = any(type(r) is Const and type(r.value) is bool for r in block.results)
    return (
        _Path().follow(block, stack) if sets_flag and not _is_operand(block) else None
    )


def _is_operand(block: Block) -> bool:
    """Whether the block is one side of an `and` or an `or` that the user wrote."""
    layer = block.parent
    assert isinstance(layer, Layer)
    is_expression = len(layer.outputs) == 1 and block.exit is Exit.YIELD
    return is_expression and layer.form is Form.OPERAND


def _ends(block: Block, stack: _Stack) -> Iterator[tuple[Block, _Stack]]:
    for position, layer in enumerate(block.layers):
        for inner in layer.blocks:
            yield from _ends(inner, [*stack, (block, position)])
    if block.exit in (Exit.YIELD, Exit.CONTINUE, Exit.BREAK):
        yield block, stack


@dataclass
class _Path:
    """Follows control ahead from the end of one block."""

    known: dict[Value, Operand | None] = field(default_factory=dict)  # None: skipped
    saw_flag: bool = False  # passed a test of a flag that was set

    def follow(self, start: Block, stack: _Stack) -> tuple[Exit, list[Operand]] | None:
        stack, block = list(stack), start
        best = None
        left_loop = False
        while True:
            exit_, results = block.exit, [self.read(r) for r in block.results]
            given = [result for result in results if result is not None]
            complete = len(given) == len(results)
            if exit_ is Exit.RETURN:
                return (exit_, given) if complete and self.saw_flag else best
            if exit_ is Exit.NEVER:
                return best
            if exit_ is not Exit.YIELD:
                while stack[-1][0].layers[stack[-1][1]].kernel != LOOP:
                    stack.pop()
            parent, position = stack.pop()
            layer = parent.layers[position]
            if exit_ is Exit.CONTINUE and not _stops(layer, results):
                worthwhile = self.saw_flag and not left_loop
                return (exit_, given) if complete and worthwhile else best
            if exit_ is not Exit.YIELD and not left_loop:
                left_loop, self.saw_flag = True, False
                if complete and start.exit is not Exit.BREAK:
                    best = Exit.BREAK, given
                if not any(isinstance(result, Const) for result in results):
                    return best  # no flag leaves the loop
            self.known.update(zip(layer.outputs, results))
            ahead = self.run(parent, position + 1, stack)
            if ahead is None:
                return best
            block = ahead

    def run(self, block: Block, position: int, stack: _Stack) -> Block | None:
        """The block whose end comes next, if nothing happens before it."""
        for index in range(position, len(block.layers)):
            layer = block.layers[index]
            args = [self.read(arg) for arg in layer.args]
            if layer.kernel == IF and isinstance(args[0], Const):
                if getattr(layer.args[0], "name", "") or args[0] is UNDEFINED:
                    return None  # a flag that the user wrote stays
                taken = bool(args[0].value)
                self.saw_flag |= taken and layer.form not in LOOP_TESTS
                stack.append((block, index))
                return self.run(layer.blocks[not taken], 0, stack)
            if effects.has_effect(layer) or effects.can_leave(layer):
                return None
            self.known.update(dict.fromkeys(layer.outputs))
            if len(layer.outputs) == 1 and not layer.blocks:
                given = [
                    old if new is None else new for old, new in zip(layer.args, args)
                ]
                value = evaluate(layer, given)
                if isinstance(value, Const):
                    self.known[layer.output] = value
        return block

    def read(self, operand: Operand) -> Operand | None:
        return self.known.get(operand, operand) if type(operand) is Value else operand


def _stops(loop: Layer, results: list[Operand | None]) -> bool:
    """Whether the test at the head of a `while` fails for these carried values."""
    body = loop.blocks[0]
    if not body.layers or body.layers[0].form is not Form.WHILE_TEST:
        return False
    carried = dict(zip(body.params[1:], results))
    return carried.get(body.layers[0].args[0]) == const(False)  # type: ignore[arg-type]


def restore_early_exits(program: Program) -> None:
    """`if c: return a`, then the rest, arrives with the rest as its `else`."""
    for function in program.functions():
        while sum(_split_tail(block) for block in function.body.blocks()):
            simplify(function)


def _split_tail(block: Block) -> bool:
    found = bool(block.layers) and _left_early(block.layers[-1])
    if found:
        push_exit_into_branches(block)
    return found


def _left_early(layer: Layer) -> bool:
    """Whether the source left, in its first branch, by the exit that now follows it."""
    block = layer.parent
    if not block or layer.written_exit is not block.exit or layer.library:
        return False
    return layer is block.layers[-1] and layer.blocks[0].exit is Exit.YIELD


def push_exit_into_branches(block: Block) -> None:
    """Have each branch of the block's last layer take the block's exit itself."""
    last = block.layers[-1]
    for branch in last.blocks:
        if branch.exit is Exit.YIELD:
            given: dict[Operand, Operand] = dict(zip(last.outputs, branch.results))
            branch.results = [given.get(result, result) for result in block.results]
            branch.exit = block.exit
    last.outputs, block.results, block.exit = [], [], Exit.NEVER


def _has_flag(layer: Layer) -> bool:
    function = layer.parent and layer.parent.parent
    if not isinstance(function, Function) or not layer.blocks:
        return False
    body = function.body
    place = [(body, body.layers.index(layer))]
    ends = (end for block in layer.blocks for end in _ends(block, place))
    return any(_exit_ahead(*end) for end in ends)


THREADED = Condition("no flag stands for an exit", _has_flag, lasts=False)
EXITS_EARLY = Condition("early exits are where they were", _left_early, lasts=False)
