"""Line up the statements of several methods."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from difflib import SequenceMatcher

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.code import Effect
from x2gen.ir.graph import ENTER, EXIT, Block, Function, Layer, Member, Value
from x2gen.ir.types import INT
from x2gen.optimizer.structure.variants.trees import Unlike, outline, overlay

Step = dict[Function, Layer]  # one statement, as each method that has it has it
_MOST_STATEMENTS = 1000


def line_up(blocks: dict[Function, list[Layer]]) -> list[Step]:
    """Each method's statements stay in their order."""
    steps: list[Step] = []
    keys: list[tuple[Hashable, Hashable]] = []
    for method, layers in blocks.items():
        if len(layers) > _MOST_STATEMENTS:
            raise Unlike
        own = _keys(layers, method.params[:2])
        lined: list[tuple[Step, tuple[Hashable, Hashable]]] = []
        done = taken = 0
        for old, new in (*_pairs(keys, own), (len(steps), len(layers))):
            if old == len(steps) or _fits(steps[old], layers[new]):
                lined += zip(steps[done:old], keys[done:old])
                lined += (({method: layers[n]}, own[n]) for n in range(taken, new))
                if old < len(steps):
                    lined.append((steps[old] | {method: layers[new]}, keys[old]))
                done, taken = old + 1, new + 1
        steps, keys = [pair[0] for pair in lined], [pair[1] for pair in lined]
    return steps


def statements(block: Block, read: set[Value]) -> list[Layer]:
    """The layers that are written. `read` has the values that any code reads."""
    written = [
        layer
        for layer in block.layers
        if layer.blocks or layer.kernel in (ENTER, EXIT) or layer.code.trees
        if not layer.is_fixed or layer.output in read
    ]
    # A size is computed where it is first read, since instances may order them otherwise.
    waiting = {layer.output: layer for layer in written if _is_arithmetic(layer)}
    ordered: list[Layer] = []

    def add(part: Layer | Block) -> None:
        inner = part.blocks if isinstance(part, Layer) else []
        for value in (*operands(part), *(v for b in inner for v in _read_in(b))):
            if value in waiting:
                add(waiting.pop(value))
        ordered.extend([part] if isinstance(part, Layer) else [])

    for part in (*(layer for layer in written if not _is_arithmetic(layer)), block):
        add(part)  # type: ignore[arg-type]
    return ordered


def _is_arithmetic(layer: Layer) -> bool:
    is_number = [value.type for value in layer.outputs] == [INT] and not layer.blocks
    is_size = is_number and all(a.type.kind in ("int", "float") for a in layer.args)
    return is_size and layer.code.effect is Effect.PURE and bool(layer.args)


def read_values(body: Block) -> set[Value]:
    return set(_read_in(body))


def _read_in(body: Block) -> Iterator[Value]:
    for part in (*body.walk(), *body.blocks()):
        yield from operands(part)  # type: ignore[arg-type]


def operands(part: Layer | Block) -> list[Value]:
    """The variables that its code reads."""
    made = part.outputs if isinstance(part, Layer) else []
    contents = (slot.content for slot in part.code.slots)
    return [item for item in contents if isinstance(item, Value) and item not in made]


def _keys(layers: list[Layer], main: list[Value]) -> list[tuple[Hashable, Hashable]]:
    """What each statement does, and where its first operand is from: which statement, or
    whether it is the `main` parameter."""
    own: dict[Layer | None, Hashable] = {}
    for layer in layers:
        own[layer] = (
            (layer.kernel, outline(layer.code.trees), len(layer.outputs)),
            tuple(arg for arg in layer.args if isinstance(arg, Member)),
            record_of(layer).has(Tag.MEASURES) and layer.attrs.get("dim"),
            tuple((len(b.params), len(b.results), b.exit) for b in layer.blocks),
        )
    return [
        (
            own[layer],
            tuple(v in main or own.get(v.producer) for v in operands(layer)[:1]),
        )
        for layer in layers
    ]


def _pairs(
    first: list[tuple[Hashable, Hashable]], second: list[tuple[Hashable, Hashable]]
) -> Iterator[tuple[int, int]]:
    """By whole keys, and between those by their first halves."""
    done = taken = 0
    for old, new in (*_equal(first, second), (len(first), len(second))):
        if old > done and new > taken:
            gaps = [k for k, _ in first[done:old]], [k for k, _ in second[taken:new]]
            yield from ((done + a, taken + b) for a, b in _equal(*gaps))
        if old < len(first):
            yield old, new
        done, taken = old + 1, new + 1


def _equal(first: list, second: list) -> Iterator[tuple[int, int]]:
    runs = [(0, 0, len(first))]
    if first != second:
        runs = [*SequenceMatcher(None, first, second, False).get_matching_blocks()]
    return ((a + n, b + n) for a, b, length in runs for n in range(length))


def _fits(step: Step, layer: Layer) -> bool:
    try:
        overlay([next(iter(step.values())), layer], lambda _: ast.Constant(None))
    except Unlike:
        return False
    return True
