"""Read a `torch.export` file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from x2gen.errors import ConversionError
from x2gen.ir.graph import Block, Exit, Function, Value
from x2gen.ir.program import Module, Program
from x2gen.ir.types import TENSOR
from x2gen.parser.exported import examples, guards, structures
from x2gen.parser.exported.idioms import restore_idioms
from x2gen.parser.exported.loading import extra_files, load_exported
from x2gen.parser.exported.modules import Tree
from x2gen.parser.exported.nodes import Reader
from x2gen.parser.exported.outlining import outline
from x2gen.parser.exported.stores import store
from x2gen.parser.exported.structures import Part
from x2gen.parser.exported.unnamed_calls import name_calls

_CHECKS_NOTE = (
    "The file was made with `torch.export`, so its graph holds only for the dtypes, "
    "sizes and constant arguments that it was exported for. `forward` checks them first. "
    "For other sizes, export the model with `dynamic_shapes` and convert it again."
)
_FUNCTION_NOTE = (
    "The model has a custom `autograd.Function`, whose backward the file does not hold. "
    "A gradient through it raises: see `ops.custom_function_result` in `model.py`."
)


def read_exported(path: Path) -> Program:
    exported = load_exported(path)
    tree = Tree.of_file(exported)
    reader = Reader(tree)
    reader.begin(exported)
    tree.root.methods["forward"] = _forward(exported, reader)
    for module in tree.root.walk():
        declare_facts(module)
    notes = [_CHECKS_NOTE, *[_FUNCTION_NOTE] * reader.has_custom_functions]
    return Program(tree.root, extra_files=extra_files(path), notes=notes)


def _forward(exported: Any, reader: Reader) -> Function:
    root = reader.tree.root
    given, inputs = graph_inputs(exported, reader, lambda x: Value(examples.type_of(x)))
    values = [given[node.name] for node in inputs]
    arguments, keyword_only = _arguments(exported, inputs, values)
    with reader.inside(Block()) as checks:
        for part in (part for whole in arguments.values() for part in whole.walk()):
            guards.check_part(reader, part)
            structures.unpack(reader, part)
        guards.check_free_sizes(reader, exported, inputs, arguments)
    with reader.inside(Block(exit=Exit.RETURN)) as body:
        outputs = reader.graph(exported.graph_module, list(given.values()), ())
        results = _store_writes(exported, reader, outputs, given)
        spec = exported.call_spec.out_spec
        body.results = [structures.result(reader, spec, iter(results))]
    forward = Function(
        "forward",
        body,
        body.results[0].type,
        root,
        keyword_only=keyword_only,
        scope=root.type.name,
        is_entry=True,
        is_traced=True,
    )
    restore_idioms(reader, body)
    name_calls(reader, body)
    outline(reader, body, values)
    body.layers[:0] = checks.layers
    body.params = [Value(root.type, "self"), *(p.value for p in arguments.values())]
    return forward


def graph_inputs(
    exported: Any, reader: Reader, value_for: Callable[[Any], Value]
) -> tuple[dict[str, Any], list[Any]]:
    """What each input of the graph stands for, and the nodes of the caller's own."""
    given: dict[str, Any] = {}
    inputs = []
    nodes = exported.graph.find_nodes(op="placeholder")
    for node, spec in zip(nodes, exported.graph_signature.input_specs):
        if spec.kind.name == "CUSTOM_OBJ":
            raise ConversionError(f"{spec.target} is an object of a C++ class")
        if spec.kind.name == "USER_INPUT":
            example = node.meta.get("val")
            given[node.name] = value_for(example)
            reader.describe(given[node.name], example)
            inputs.append(node)
        else:
            given[node.name] = reader.tree.stored.get(spec.arg.name)
    return given, inputs


def _arguments(
    exported: Any, inputs: list[Any], values: list[Value]
) -> tuple[dict[str, Part], int]:
    """Each argument by name, and how many were passed by keyword.

    Those stay keywords: the file does not say where they stand in the signature.
    """
    positional, keywords = exported.call_spec.in_spec.children()
    recorded = exported.module_call_graph[0].signature.forward_arg_names or []
    count = positional.num_children
    names = [*recorded, *(f"arg_{n}" for n in range(len(recorded), count))][:count]
    specs = [*positional.children(), *keywords.children()]
    leaves = zip(values, (node.meta.get("val") for node in inputs))
    arguments = {}
    for name, spec in zip([*names, *keywords.context], specs):
        arguments[name] = structures.argument(spec, name, leaves)
        arguments[name].value.name = name
    return arguments, keywords.num_children


def _store_writes(
    exported: Any, reader: Reader, outputs: Any, given: dict[str, Any]
) -> list[Any]:
    """Returns the other outputs, which are the caller's."""
    signature = exported.graph_signature
    pairs = list(zip(signature.output_specs, outputs))
    if any("GRADIENT" in spec.kind.name for spec, _ in pairs):
        raise ConversionError("the graph computes gradients too: export only forward")
    results = [out for spec, out in pairs if spec.kind.name.endswith("_OUTPUT")]
    stored: dict[str, Any] = {
        s.target: given.get(s.arg.name) for s in signature.input_specs
    }
    for spec, output in pairs:
        if spec.kind.name.endswith("_MUTATION"):
            is_input = spec.kind.name.startswith("USER")
            target = (given if is_input else stored)[spec.target]
            store(reader, target, reader.operand(output), results)
    return results


def declare_facts(module: Module) -> None:
    """Not for a module with several calls: facts would keep its methods from merging."""
    if len(module.methods) == 1:
        for layer in next(iter(module.methods.values())).body.walk():
            is_one_tensor = [output.type for output in layer.outputs] == [TENSOR]
            if is_one_tensor and not layer.schema.plain and layer.output.facts.dtype:
                layer.declared = layer.output.facts
