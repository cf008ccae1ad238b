"""Lower the operators that take graphs: branches, loops and `with` blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch

from x2gen.ir import edit, types
from x2gen.ir.graph import (
    IF,
    LOOP,
    Block,
    Exit,
    Form,
    Layer,
    Operand,
    Value,
    const,
    prim,
)
from x2gen.ir.schema import made_schema
from x2gen.parser.exported.builder import Builder
from x2gen.parser.exported.modules import Stack, common_stack

_IF, _LOOP = made_schema(IF, plain=True), made_schema(LOOP, plain=True)
# It keeps a `with` block in one piece until the graph has been cut into methods.
_WITH = made_schema("x2gen::with", plain=True)
_TENSORS = types.list_of(types.TENSOR)


class GraphReader(Builder, ABC):
    """A builder that can read the graphs which these operators take."""

    writes: bool  # whether anything in the file writes to a tensor
    learns = True  # false inside `no_grad`
    outer: Stack = ()  # of the node that holds the graph being read

    @abstractmethod
    def graph(self, module: Any, args: Sequence[Any], outer: Stack) -> Any:
        """Returns the graph's results."""


def _run(reader: GraphReader, graph: Any, *args: Any) -> list[Operand]:
    results = reader.graph(graph, args, reader.stack)
    listed = results if isinstance(results, list | tuple) else [results]
    return [reader.operand(result) for result in listed]


def _truth(reader: GraphReader, condition: Any) -> Operand:
    condition = reader.operand(condition)
    if condition.type != types.TENSOR:
        return condition
    return reader.aten("Bool.Tensor", condition, gives=types.BOOL)


def _like(operands: list[Operand]) -> list[Value]:
    return [Value(operand.type) for operand in operands]


def _cond(
    reader: GraphReader,
    example: Any,
    condition: Any,
    then: Any,
    otherwise: Any,
    args: Any,
) -> list[Value]:
    test, blocks = _truth(reader, condition), [Block(), Block()]
    for block, graph in zip(blocks, (then, otherwise)):
        with reader.inside(block):
            block.results = _run(reader, graph, *args)
    return reader.add(_IF, [test], *_like(blocks[0].results), blocks=blocks).outputs


def _while_loop(
    reader: GraphReader, example: Any, test: Any, step: Any, initial: Any, others: Any
) -> list[Value]:
    starts = [reader.operand(start) for start in initial]
    if reader.writes:  # a loop that never runs still gives copies
        starts = [reader.copy(s) if s.type == types.TENSOR else s for s in starts]
    carried = _like(starts)
    with reader.inside(Block([Value(types.INT), *carried], exit=Exit.CONTINUE)) as body:
        goes_on = _truth(reader, *_run(reader, test, *carried, *others))
        leave = Block(results=list(carried), exit=Exit.BREAK)
        reader.add(_IF, [goes_on], blocks=[Block(), leave], form=Form.WHILE_TEST)
        body.results = _run(reader, step, *carried, *others)
    return reader.add(
        _LOOP, [const(None), *starts], *_like(starts), blocks=[body]
    ).outputs


def _scan(
    reader: GraphReader,
    example: Any,
    step: Any,
    initial: Any,
    sequences: Any,
    others: Any,
) -> list[Operand]:
    """The step gives the carried values, and then the items to stack."""
    starts = [reader.operand(start) for start in initial]
    count = reader.size(sequences[0], 0)
    index, carried = Value(types.INT), _like(starts)
    lists = [
        reader.plain("prim::ListConstruct", [], _TENSORS)
        for _ in example[len(starts) :]
    ]
    with reader.inside(Block([index, *carried], exit=Exit.CONTINUE)) as body:
        items = [reader.aten("select.int", xs, 0, index) for xs in sequences]
        results = _run(reader, step, *carried, *items, *others)
        body.results, made = results[: len(starts)], results[len(starts) :]
        for collected, item in zip(lists, made):
            if item.type == types.TENSOR:
                reader.aten("append.t", collected, item, gives=_TENSORS)
    loop = reader.add(_LOOP, [count, *starts], *_like(starts), blocks=[body])
    stacked = [
        reader.aten("stack", collected) if item.type == types.TENSOR else item
        for collected, item in zip(lists, made)
    ]
    return [*loop.outputs, *stacked]


def _map(
    reader: GraphReader, example: Any, step: Any, sequences: Any, others: Any
) -> list[Operand]:
    return _scan(reader, example, step, [], sequences, others)


def _grad_mode(
    reader: GraphReader, example: Any, enabled: bool, graph: Any, *args: Any
) -> list[Value]:
    own, outer, learns = reader.stack, reader.outer, reader.learns
    with reader.inside(Block()) as block:
        reader.stack, reader.learns = outer, enabled
        block.results = _run(reader, graph, *args)
    reader.learns = learns
    # Export adds some layers later, such as a last `detach`, in no module's name.
    inner = {reader.stacks[layer] for layer in block.layers} - {outer}
    reader.stack = common_stack(own, *inner)
    for layer in block.layers:
        if reader.stacks[layer] == outer:
            reader.stacks[layer] = reader.stack
    context = "x2gen::enable_grad" if enabled else "x2gen::no_grad"
    outputs = _like(block.results)
    for output, result in zip(outputs, block.results):
        if result in reader.shapes:
            reader.shapes[output] = reader.shapes[result]
    return reader.add(_WITH, [], *outputs, blocks=[block], name=context).outputs


def _autocast(
    reader: GraphReader,
    example: Any,
    device: str,
    dtype: Any,
    enabled: bool,
    caches: Any,
    graph: Any,
    *args: Any,
) -> Any:
    """The reference is the file as it runs on a CPU, where other devices' is idle."""
    before = reader.autocast
    if device == "cpu":
        reader.autocast = enabled and (dtype or torch.bfloat16)
    results = reader.graph(graph, args, reader.outer)
    reader.autocast = before
    return results if isinstance(results, list | tuple) else [results]


CONTROL: dict[str, Callable[..., Any]] = {
    "cond": _cond,
    "while_loop": _while_loop,
    "scan": _scan,
    "map_impl": _map,
    "wrap_with_set_grad_enabled": _grad_mode,
    "wrap_with_autocast": _autocast,
}


def open_contexts(body: Block) -> None:
    """Give each `with` block the form that it has in TorchScript."""
    results: edit.Substitution = {}

    def rule(layer: Layer) -> list[Layer] | None:
        if layer.schema is not _WITH:
            return None
        (block,), context = layer.blocks, Value(types.Type("object"))
        results.update(zip(layer.outputs, block.results))
        return [
            prim(layer.name, [], context),
            prim("prim::Enter", [context], Value(types.NONE)),
            *block.layers,
            prim("prim::Exit", [context], Value(types.NONE)),
        ]

    edit.rewrite(body, rule)
    edit.substitute(body, results)
