"""Where each arm of a merged branch gives a tensor and its size, measure it afterwards."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.code import Code, Slot
from x2gen.ir.graph import Layer, Operand, Value


def measure_afterwards(branch: Layer) -> None:
    for size in list(branch.outputs):
        columns = {
            output: [block.results[place] for block in branch.blocks]
            for place, output in enumerate(branch.outputs)
        }
        reads = [read for read in map(_size_read, columns[size]) if read]
        measured = [read.args[0] for read in reads]
        tensor = next((v for v, given in columns.items() if given == measured), None)
        if tensor and reads[0].attrs == reads[1].attrs:
            _move_out(branch, size, tensor, reads)


def _size_read(size: Operand) -> Layer | None:
    made = size.producer if isinstance(size, Value) else None
    is_read = made and record_of(made).has(Tag.MEASURES) and "dim" in made.attrs
    return made if is_read else None


def _move_out(branch: Layer, size: Value, tensor: Value, reads: list[Layer]) -> None:
    assert branch.parent
    place, first = branch.outputs.index(size), reads[0]
    del branch.outputs[place]
    for block, read in zip(branch.blocks, reads):
        block.results = [r for n, r in enumerate(block.results) if n != place]
        block.code = Code(t for n, t in enumerate(block.code.trees) if n != place)
        if read.parent is block and not read.output.readers:
            block.layers.remove(read)

    def spell(content: Any) -> Slot:
        is_measured = content is first.args[0]
        return Slot(
            tensor if is_measured else size if content is first.output else content
        )

    code = Code(first.code.filled(spell), first.code.effect)
    size.name = ""  # that of one arm
    moved = replace(first, args=[tensor, *first.args[1:]], outputs=[size], code=code)
    layers = branch.parent.layers
    layers.insert(layers.index(branch) + 1, moved)
