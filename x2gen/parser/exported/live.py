"""Read the graphs of a live module."""

from __future__ import annotations

from collections import Counter
from typing import Any

import torch
from torch.utils import _pytree as pytree

from x2gen.ir import edit, types
from x2gen.ir.graph import (
    IF,
    TRAINING,
    Block,
    Exit,
    Form,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    prim,
    producer,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import made_schema
from x2gen.ir.source import Source
from x2gen.parser.exported import examples, guards, structures
from x2gen.parser.exported.bindings import name_spread
from x2gen.parser.exported.builder import reads_size
from x2gen.parser.exported.cases import describe_case, refusals, with_every_flag
from x2gen.parser.exported.functions import cut_functions
from x2gen.parser.exported.idioms import restore_idioms
from x2gen.parser.exported.inner_sizes import read_sizes_anew
from x2gen.parser.exported.merging import Merger, describe_alike
from x2gen.parser.exported.modules import Stack, Tree
from x2gen.parser.exported.nodes import Reader
from x2gen.parser.exported.outlining import outline
from x2gen.parser.exported.passed_sizes import pass_sizes
from x2gen.parser.exported.program import declare_facts, graph_inputs
from x2gen.parser.exported.recordings import (
    COMPUTED,
    Case,
    CaseGraph,
    Flag,
    RecordedMethod,
)
from x2gen.parser.exported.sizes import Sizes
from x2gen.parser.exported.structures import Part
from x2gen.parser.exported.unnamed_calls import name_calls

_IF = made_schema(IF, plain=True)
_CHECKS_NOTE = (
    "The code holds for the dtypes of the example that the model was converted with, "
    "and for the sizes and constant arguments that each method checks first."
)


def read_recorded(module: Any, methods: list[RecordedMethod]) -> Program:
    tree = Tree.of_module(module)
    program = Program(tree.root, notes=[_CHECKS_NOTE], is_live=True)
    for method in methods:
        tree.wrappers |= _passed_over(tree, method.recordings)
        reader = _MethodReader(Reader(tree), method)
        tree.root.methods[method.name] = reader.function()
        for graph in method.recordings:
            for name in graph.calls if graph.case.get(TRAINING, True) else ():
                tree.modules[name].has_both_modes = True
        for case, message in refusals(method):
            program.unconverted[f"{method.name} {describe_case(case)}"] = message
    for part in tree.root.walk():
        declare_facts(part)
    for function in program.functions():
        edit.rewrite(function.body, _narrowed)
    return program


def _passed_over(tree: Tree, graphs: list[CaseGraph]) -> set[Module]:
    """The containers that one case calls, while another calls their layers itself."""
    return {
        tree.modules[name]
        for graph in graphs
        for name in graph.calls
        if tree.modules[name].is_library
        if any(f"{name}.0" in g.calls and name not in g.calls for g in graphs)
    }


def _narrowed(layer: Layer) -> list[Layer] | None:
    """An operator runs only in the cases in which its operands are not None."""
    if layer.schema.plain and not (layer.is_fixed or layer.kernel.endswith("Unpack")):
        return None
    casts = []
    for index, arg in enumerate(layer.args):
        if isinstance(arg, Value) and arg.type.args[1:] == (types.NONE,):
            if arg.type.kind == "union":
                value = Value(arg.type.args[0], arg.name, facts=arg.facts)
                casts.append(prim("prim::unchecked_cast", [arg], value))
                casts[-1].declared = arg.facts if arg.facts.dtype else None
                layer.args[index] = value
    return [*casts, layer]


class _MethodReader:
    def __init__(self, reader: Reader, method: RecordedMethod) -> None:
        self.reader, self.method = reader, method
        cases = [r.case for r in method.recordings] + [c for c, _ in method.failures]
        self.optional = [flag for flag in cases[0] if flag in method.arguments]
        self.titles = name_spread(method)
        self.parts = {k: self._part(k, value) for k, value in method.arguments.items()}
        self.params = {name: part.value for name, part in self.parts.items()}
        for name in method.fillers:
            self.params[name] = Value(self.params[name].type, name)
        self.unpacking: dict[str, list[Layer]] = {}
        self.hoisted: list[Layer] = []
        self.boxes: dict[Any, Value] = {}  # the number that each such input holds

    def _part(self, name: str, argument: Any) -> Part:
        leaves, spec = pytree.tree_flatten(argument)
        values = [(Value(examples.type_of(leaf)), leaf) for leaf in leaves]
        title = self.titles.get(name, name)
        part = structures.argument(spec, title, iter(values))
        part.value.name = title
        return part

    def function(self) -> Function:
        reader, method, root = self.reader, self.method, self.reader.tree.root
        with reader.inside(Block()) as head:
            for case, message in refusals(method):
                self._refuse(case, message)
            for name, recordings in method.fillers.items():
                self._fill(name, recordings)
        checks, body, inputs = self._merged(method.recordings, self.parts)
        for name in (*self.optional, *method.fillers):
            kinds = self.params[name].type, types.type_of(method.defaults.get(name))
            self.params[name].type = types.any_of(kinds)
        body.exit = Exit.RETURN
        names = list(self.params)
        function = Function(
            method.name,
            body,
            body.results[0].type,
            root,
            defaults={names.index(k) + 1: v for k, v in method.defaults.items()},
            keyword_only=method.keyword_only,
            scope=root.type.name,
            is_entry=True,
            is_traced=True,
        )
        outline(reader, body, inputs)
        body.layers[:0] = [*head.layers, *checks.layers]
        body.params = [Value(root.type, "self"), *self.params.values()]
        return function

    def _refuse(self, case: Case, message: str) -> None:
        reader = self.reader
        if not case:
            args = [message, "builtins.NotImplementedError"]
            schema = made_schema("prim::RaiseException", plain=True)
            reader.add(schema, list(map(const, args)))
            return
        (flag, side), *rest = case.items()
        layers, test = self._test(flag, (), None)
        reader.layers += layers
        with reader.inside(Block(exit=Exit.YIELD if rest else Exit.NEVER)) as block:
            self._refuse(dict(rest), message)
        blocks = [block, Block()] if side else [Block(), block]
        reader.add(_IF, [test], blocks=blocks, form=Form.STATEMENT)

    def _test(
        self, flag: Flag, stack: Stack, witness: Operand | None
    ) -> tuple[list[Layer], Operand]:
        reader = self.reader
        if flag == TRAINING:
            path = stack[-1].module.path if stack else ()
            return [], Member((*path, TRAINING), types.BOOL, None)
        if not isinstance(flag, str):
            return self._test_size(*flag, stack)
        default = self.method.defaults.get(flag)
        args = [witness or self.params[flag], default]
        kernel = "aten::__is__" if default is None else "aten::eq"
        if type(default) is bool and self.params[flag].type == types.BOOL:
            if default:
                return [], self.params[flag]
            kernel, args = "aten::__not__", [self.params[flag]]
        with reader.inside(Block()) as block:
            test = reader.plain(kernel, args, types.BOOL)
        return list(block.layers), test

    def _test_size(
        self, leaf: int, axis: int, stack: Stack
    ) -> tuple[list[Layer], Operand]:
        """In a child, it is left to outlining to read the size from an argument."""
        reader = self.reader
        with reader.inside(Block()) as block:
            size = reader.size(tensor := self.leaves[leaf], axis)
            reader.expressions[size] = str(reader.shapes[tensor][axis])
            test = reader.plain("aten::eq", [size, 1], types.BOOL)
        self.hoisted += block.layers if stack else ()
        return [] if stack else list(block.layers), test

    def _fill(self, name: str, recordings: list[CaseGraph]) -> None:
        """`if name is None: name = ...`"""
        reader, given = self.reader, recordings[0].arguments
        parts = dict(self.parts)
        for key in given:
            whole = parts[key].value
            parts[key] = self._part(key, self.method.arguments[key])
            parts[key].value = whole
        checks, block, _ = self._merged(recordings, parts, is_checked=False)
        block.layers[:0] = list(checks.layers)
        reads = Counter(edit.operands(block))
        for read in filter(reads_size, block.layers):
            if reads[read.output] > 1 and read.attrs["dim"]:
                source = read.args[0].name.partition("_")[0]  # type: ignore[union-attr]
                read.output.name = f"{source}_length"
        layers, test = self._test(name, (), None)
        reader.layers += layers
        blocks = [block, Block(results=[self.params[name]])]
        reader.add(
            _IF, [test], self.parts[name].value, blocks=blocks, form=Form.STATEMENT
        )

    def _merged(
        self,
        recordings: list[CaseGraph],
        parts: dict[str, Part],
        is_checked: bool = True,
    ) -> tuple[Block, Block, list[Value]]:
        """The checks, the code, and the inputs that every case has."""
        reader = self.reader
        self.unpacking, self.hoisted = {}, []
        self.leaves = [
            p.value for whole in parts.values() for p in whole.walk() if p.is_leaf
        ]
        recordings = with_every_flag(recordings)
        inputs = [
            part.value
            for name, whole in parts.items()
            if name not in self.optional and name in recordings[0].arguments
            for part in whole.walk()
            if part.value.type == types.TENSOR
        ]
        checks, bodies = {}, {}
        shapes: dict[CaseGraph, dict[Operand, Any]] = {}
        sizes: dict[object, Layer] = {}
        seen: dict[Value, list[Operand]] = {}
        for recording in recordings:
            given = self._graph_inputs(recording, parts)
            checks[recording] = self._checks(recording, parts, is_checked)
            self._name_symbols(checks[recording], inputs)
            bodies[recording] = body = self._body(recording, given)
            self._share_sizes(body, inputs, sizes, seen)
            shapes[recording] = {value: reader.shapes[value] for value in inputs}
        for value, copies in seen.items():
            describe_alike(reader, value, copies)
        items: dict[Operand, str] = {}
        for name in self.optional:
            for part in parts[name].walk():
                reader.shapes.pop(part.value, None)
                if part.is_leaf and part is not parts[name]:
                    items[part.value] = name
        reads: dict[tuple[CaseGraph, Operand], object] = {
            (recording, read.output): own[read.args[0]][read.attrs["dim"]]
            for recording, own in shapes.items()
            for read in filter(reads_size, sizes.values())
        }
        head, body = Merger(reader, self._test, items, reads).merge(checks, bodies)
        body.layers[:0] = [*sizes.values(), *self.hoisted]
        return head, body, inputs

    def _graph_inputs(self, recording: CaseGraph, parts: dict[str, Part]) -> list[Any]:
        reader, exported = self.reader, recording.exported
        reader.begin(exported)
        pairs = [
            (part, leaf)
            for name, whole in parts.items()
            for part, leaf in zip(
                (part for part in whole.walk() if part.is_leaf),
                pytree.tree_leaves(self.method.arguments[name]),
            )
        ]
        tensors = [part for part, leaf in pairs if torch.is_tensor(leaf)]
        self.boxes = {Value(types.TENSOR): parts[k].value for k in recording.numbers}
        values = iter([*(part.value for part in tensors), *self.boxes])
        given, nodes = graph_inputs(exported, reader, lambda _: next(values))
        for name, value in recording.arguments.items():
            parts[name].example = value if parts[name].is_leaf else None
        for part, node in zip(tensors, nodes):
            part.example = node.meta["val"]
        return list(given.values())

    def _checks(
        self, recording: CaseGraph, parts: dict[str, Part], is_checked: bool
    ) -> Block:
        reader = self.reader
        with reader.inside(Block()) as block:
            for name in recording.arguments:
                if recording.case.get(name) and name != TRAINING:
                    continue
                is_flag = name in self.optional and parts[name].value.type == types.BOOL
                for part in parts[name].walk():
                    # Only checks of one text are lined up.
                    reader.source = Source(part.text)
                    if is_checked and not (is_flag or name in recording.numbers):
                        guards.check_part(reader, part)
                    if part.text not in self.unpacking:
                        with reader.inside(Block()) as unpack:
                            structures.unpack(reader, part)
                        self.unpacking[part.text] = list(unpack.layers)
                    reader.layers += self.unpacking[part.text]
            guards.check_conditions(reader, recording.conditions, parts)
        return block

    def _name_symbols(self, checks: Block, inputs: list[Value]) -> None:
        """For the first input axis that has the size. Export may keep two symbols for
        sizes that it requires to be equal, and in each case others."""
        reader = self.reader
        names: dict[Any, str] = {}
        for number, tensor in enumerate(inputs):
            for axis, size in enumerate(reader.shapes[tensor]):
                if isinstance(size, str) and size.isidentifier():
                    names.setdefault(size, f"s{number:04}_{axis}")
        for check in checks.layers:
            test = not check.outputs and producer(check.args[0], "aten::eq")
            reads = (
                [getattr(size, "producer", None) for size in test.args] if test else []
            )
            if reads and all(
                r and reads_size(r) and r.args[0] in inputs for r in reads
            ):
                sizes = (reader.shapes[r.args[0]][r.attrs["dim"]] for r in reads if r)
                same = {names[size] for size in sizes if size in names}
                names = {k: min(same) if v in same else v for k, v in names.items()}
        reader.symbols = names
        for leaf in filter(reader.shapes.__contains__, self.leaves):
            reader.shapes[leaf] = tuple(map(reader.renamed, reader.shapes[leaf]))

    def _body(self, recording: CaseGraph, given: list[Any]) -> Block:
        reader = self.reader
        with reader.inside(Block(exit=Exit.RETURN)) as body:
            outputs = iter(reader.graph(recording.exported.graph_module, given, ()))
            leaves, spec = pytree.tree_flatten(recording.result)
            items = (next(outputs) if leaf is COMPUTED else leaf for leaf in leaves)
            body.results = [structures.result(reader, spec, items)]
        made = (value for layer in body.walk() for value in layer.outputs)
        for value in (*given, *made) if recording.is_loose else ():
            if shape := reader.shapes.get(value):
                own = (n if isinstance(n, int) else f"{id(value)}{n}" for n in shape)
                reader.shapes[value] = tuple(own)
        edit.rewrite(body, lambda x: self.boxes.get(x.args[0]) if x.args else None)
        # Only in a function do values count their uses.
        Function("", body, types.ANY)
        restore_idioms(reader, body)
        cut_functions(reader, body)
        name_calls(reader, body)
        pass_sizes(reader, body)
        read_sizes_anew(reader, body)
        return body

    def _share_sizes(
        self,
        body: Block,
        inputs: list[Value],
        shared: dict[object, Layer],
        seen: dict[Value, list[Operand]],
    ) -> None:
        """Take the layers that compute sizes out of `body`, and keep one of each."""
        reader = self.reader
        # Export reads a size that several inputs have from any of them.
        axes: dict[object, list[Operand]] = {}
        for tensor in inputs:
            for axis, size in enumerate(reader.shapes[tensor]):
                axes.setdefault(size, [tensor, const(axis)])
        for layer in filter(reads_size, body.layers):
            layer.args = axes.get(reader.expressions.get(layer.output), layer.args)
        same: edit.Substitution = {}
        for value, layer in Sizes(reader, body, inputs).layers.items():
            layer.args = [same.get(arg, arg) for arg in layer.args]
            kept = shared.setdefault((layer.kernel, *layer.args), layer).output
            if kept is not value:
                same[value] = kept
            seen.setdefault(kept, []).append(value)
        edit.substitute(body, same)
        for value in inputs:
            seen.setdefault(value, []).append(copy := Value(value.type))
            reader.shapes[copy] = reader.shapes[value]
