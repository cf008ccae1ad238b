"""Lower the nodes of a graph to layers."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named, record_of
from x2gen.errors import Problem, UnsupportedError
from x2gen.ir import types
from x2gen.ir.graph import IF, Block, Layer, Member, Operand, Value, const, producer
from x2gen.ir.schema import made_schema
from x2gen.parser.exported import examples
from x2gen.parser.exported.autocast import cast_arguments
from x2gen.parser.exported.bindings import calls_by_key, note_names
from x2gen.parser.exported.builder import Unreadable, aten_schema, reads_size
from x2gen.parser.exported.control import CONTROL, GraphReader
from x2gen.parser.exported.custom_functions import function_results
from x2gen.parser.exported.modules import (
    Stack,
    Tree,
    common_stack,
    graphs,
    source_of,
)
from x2gen.parser.exported.variables import namings
from x2gen.parser.limits import Limits
from x2gen.parser.signatures import read_schema

ON_NUMBERS: dict[Any, str] = {
    **{
        getattr(operator, name): f"aten::{name}"
        for name in "add sub mul floordiv pow neg eq ne lt le gt ge".split()
    },
    operator.truediv: "aten::div",
    operator.mod: "aten::remainder",
    operator.and_: "aten::__and__",
    operator.or_: "aten::__or__",
    operator.lshift: "aten::__lshift__",
    operator.rshift: "aten::__rshift__",
    math.trunc: "aten::Int",
    math.floor: "aten::floor",
    math.ceil: "aten::ceil",
    torch.sym_int: "aten::Int",
    torch.sym_float: "aten::Float",
    torch.sym_not: "aten::__not__",
    torch.sym_sqrt: "aten::sqrt",
    torch.sym_max: "prim::max",
    torch.sym_min: "prim::min",
}
# Hints to compilers, and checks that those of the inputs already imply.
_IDLE = (
    "aten::_assert_tensor_metadata",
    "aten::sym_constrain_range",
    "profiler::",
)
_CUSTOM_RESULT = made_schema("x2gen::custom_function_result", "self&", "inputs")


class Reader(GraphReader):
    """A node's result is an operand, a stored tensor, a subgraph, or a list of them."""

    def __init__(self, tree: Tree) -> None:
        super().__init__()
        self.tree, self.limits = tree, Limits()
        self.has_custom_functions = False

    def begin(self, exported: Any) -> None:
        """Before each graph."""
        self.symbols: dict[str, str] = {}  # what to call the graph's own instead
        self.tree.read_weights(exported)
        nodes = [node for graph in graphs(exported) for node in graph.nodes]
        self.tree.find_wrappers(nodes)
        self.trusts_examples = not any(map(examples.squeezed_sizes, nodes))
        outputs = exported.graph_signature.output_specs
        self.writes = any("MUTATION" in spec.kind.name for spec in outputs) or any(
            map(_writes, nodes)
        )

    def graph(self, module: Any, args: Sequence[Any], outer: Stack) -> Any:
        nodes = list(module.graph.nodes)
        results = dict(zip((n for n in nodes if n.op == "placeholder"), args))
        names, calls = namings(nodes), calls_by_key(self.tree, module, outer)
        custom = function_results(nodes, self.tree.modules) if self.learns else {}
        with self.limits.inside("forward()", len(nodes)):
            for node, stack in zip(nodes, self.stacks_of(nodes, outer)):
                self.stack, self.outer = stack, outer
                self.source = replace(
                    source_of(node),
                    inlined=names[node].functions,
                    own_line=names[node].line,
                    own_sizes=names[node].sizes,
                )
                if stack:
                    stack[-1].module.source_settings |= names[node].numbers
                if node.op == "get_attr":
                    results[node] = operator.attrgetter(node.target)(module)
                elif node.op == "call_function":
                    given = map_arg((node.args, node.kwargs), results.__getitem__)
                    made = self.node(node, *given)
                    if node in custom:
                        made = self.guarded(
                            made, node, [results[x] for x in custom[node]]
                        )
                    results[node] = made
                if named := _whole(results.get(node)):
                    note_names(self, named, names[node], calls)
        self.stack = outer
        return map_arg(nodes[-1].args[0], results.__getitem__)

    def guarded(self, result: Any, node: Any, inputs: list[Any]) -> Value:
        """The result of a custom function, through which no gradient can be given."""
        self.has_custom_functions = True
        args = [
            self.operand(result),
            self.sequence(inputs, types.list_of(types.TENSOR)),
        ]
        return self.add(_CUSTOM_RESULT, args, self.value(node.meta["val"])).output

    def stacks_of(self, nodes: list[Any], outer: Stack) -> list[Stack]:
        """A node that export added itself goes with its neighbours."""
        own = [self.tree.stack(node, outer) for node in nodes]
        stacks, following = [], outer
        for stack in reversed(own):
            stacks.append(following := following if stack is None else stack)
        stacks.reverse()
        for index, stack in enumerate(own):
            if stack is None:
                before = stacks[index - 1] if index else outer
                stacks[index] = common_stack(before, stacks[index])
        return stacks

    def node(self, node: Any, args: Any, named: Any) -> Any:
        target, example = node.target, node.meta.get("val")
        try:
            if target is operator.getitem:
                return args[0][args[1]]
            if isinstance(target, torch._ops.OpOverload):
                return self.operator(node, target, args, named, example)
            if getattr(target, "__name__", "") == "with_effects":
                given = example[1] if len(example) == 2 else example[1:]
                made = self.operator(node, args[1], args[2:], named, given)
                return [None, made] if len(example) == 2 else [None, *(made or ())]
            if isinstance(target, torch._ops.HigherOrderOperator):
                if target.name() in CONTROL:
                    return CONTROL[target.name()](self, example, *args, **named)
                raise Unreadable("x2gen has no Python form for it")
            return self.on_numbers(target, args, example)
        except Unreadable as error:
            module = self.stack[-1].module if self.stack else self.tree.root
            name = getattr(target, "__name__", str(target))
            problem = Problem(name, str(error), module.label, str(self.source))
            raise UnsupportedError([problem]) from None

    def value(self, example: Any) -> Value:
        value = Value(examples.type_of(example))
        if self.trusts_examples:
            self.describe(value, example)
        return value

    def describe(self, value: Value, example: Any) -> None:
        if isinstance(example, torch.Tensor):
            value.facts = examples.facts_of(example)
            self.shapes[value] = tuple(map(self.renamed, examples.shape_of(example)))
        elif isinstance(example, examples.SYMBOLS):
            self.expressions[value] = self.renamed(str(example))

    def renamed(self, size: Any) -> Any:
        if isinstance(size, int) or not self.symbols:
            return size
        return re.sub(r"\w+", lambda word: self.symbols.get(word[0], word[0]), size)

    def on_numbers(self, target: Any, args: Any, example: Any) -> Operand:
        operands = [self.operand(arg) for arg in args]
        if target is operator.pos:
            return operands[0]
        if target is torch.sym_ite:
            blocks = [Block(results=[operand]) for operand in operands[1:]]
            return self.plain(IF, operands[:1], operands[1].type, blocks=blocks)
        if target is round and args[1:] in ((), (None,)):
            operands, target = [
                self.plain("aten::round", operands[:1], types.FLOAT)
            ], math.trunc
        if target not in ON_NUMBERS:
            raise Unreadable("it is no operator: call run_decompositions() first")
        if target is operator.add and type(args[0]) is int:  # sympy's order: `-1 + n`
            target = operator.sub if args[0] < 0 else target
            operands = [operands[1], const(abs(args[0]))]
        value = self.plain(ON_NUMBERS[target], operands, examples.type_of(example))
        self.describe(value, example)
        return value

    def operator(
        self, node: Any, target: Any, args: Any, named: Any, example: Any
    ) -> Any:
        name = target.name()
        if name.startswith(_IDLE) or (
            name == "aten::_assert_scalar" and _holds(args[0])
        ):
            return None
        if name == "aten::detach_" and producer(args[0], "aten::lift_fresh_copy"):
            return args[0]
        if name == "aten::copy_" and args[0] is args[1]:  # ends `self.count += 1`
            return args[0]
        if name == "aten::broadcast_tensors" and self.have_one_shape(args[0]):
            return list(args[0])  # later code reads its results, as it does a cast's
        schema = read_schema(str(target._schema))
        if name.startswith("aten::sym_") and (
            twin := record_named(schema.name).plainly
        ):
            schema = aten_schema(twin)
        if self.autocast:
            args = cast_arguments(self, node, args)
        operands = self.bind(schema, args, named)
        if operands and not any(types.TENSOR in o.type.walk() for o in operands):
            if schema.arguments[0].type == types.TENSOR:  # such as `torch.add(1, 2)`
                dtype = tree_leaves(example)[0].dtype
                operands[0] = self.aten("scalar_tensor", operands[0], dtype)
        count = len(target._schema.returns)
        given = [example] if count == 1 else list(example or [None] * count)
        outputs = [
            Value(types.list_of(types.TENSOR)) if _is_list(item) else self.value(item)
            for item in given[:count]
        ]
        for output, returned in zip(outputs, target._schema.returns):
            if output.type == types.NONE and returned.type.kind() == "TensorType":
                output.type = types.TENSOR
        layer = self.add(schema, operands, *outputs)
        # Export has later code read such a cast's result, even outside its module.
        if self.trusts_examples and _is_idle_cast(layer, node):
            return self.layers.pop().args[0]
        # Later code reads the buffer itself, rather than being passed it.
        if count == 1 and _updates_member(layer):
            return operands[0]
        if name == "aten::sym_size.int":
            self.describe(outputs[0], example)
        results = list(map(self.unpacked, outputs, given))
        return results[0] if count == 1 else results

    def have_one_shape(self, tensors: list[Operand]) -> bool:
        """Free sizes that export took to be equal may still be broadcast."""
        first, *others = {self.shapes.get(tensor) for tensor in tensors}
        return first is not None and not others and str not in map(type, first)

    def unpacked(self, output: Value, example: Any) -> Any:
        if not _is_list(example):
            return output
        items = [self.value(item) for item in example]
        if items:
            self.add(made_schema("prim::ListUnpack", plain=True), [output], *items)
        return items


def _is_list(example: Any) -> bool:
    return isinstance(example, list | tuple)


def _is_idle_cast(layer: Layer, node: Any) -> bool:
    if not record_of(layer).has(Tag.CASTS) or layer.attrs.get("copy"):
        return False
    before, after = node.all_input_nodes[0].meta["val"], node.meta["val"]
    return before.dtype == after.dtype and layer.attrs.get("memory_format") is None


def _updates_member(layer: Layer) -> bool:
    arguments = layer.schema.arguments
    is_in_place = bool(arguments) and arguments[0].written and arguments[0].aliased
    keeps_shape = not effects.reshapes(layer)
    return is_in_place and keeps_shape and isinstance(layer.args[0], Member)


def _writes(node: Any) -> bool:
    schema = getattr(node.target, "_schema", None)
    return bool(schema and schema.is_mutable and schema.name != "aten::detach_")


def _holds(condition: Any) -> bool:
    """Export asserts that no size is negative."""
    test = producer(condition, "aten::ge")
    size = test and getattr(test.args[0], "producer", None)
    return bool(test and reads_size(size) and test.args[1] == const(0))


def _whole(result: Any) -> Operand | None:
    """A node's operand. Of a split, that is the list from which its parts are taken."""
    if isinstance(result, list | tuple) and result:
        unpack = producer(result[0], "prim::ListUnpack")
        return unpack.args[0] if unpack and unpack.outputs == [*result] else None
    return result if isinstance(result, Value | Member) else None
