"""Functions for the user to fill in, where an operator cannot be converted."""

from __future__ import annotations

import ast

from x2gen.emitters.expression import name, node
from x2gen.emitters.namespace import IMPORTS, Namespace
from x2gen.ir.graph import Layer
from x2gen.ir.types import NONE, Type
from x2gen.source.definitions import Formal, FunctionSource
from x2gen.source.symbols import Symbols


def placeholder(function_name: str, layer: Layer, symbols: Symbols) -> FunctionSource:
    namespace = Namespace([*IMPORTS, "self"])
    declared = dict(enumerate(layer.schema.arguments))
    arguments = []
    for index, arg in enumerate(layer.args):
        given = declared.get(index)
        wanted = "x" if given is None or given.name == "self" else given.name
        type_ = given.type if given and given.type.kind != "any" else arg.type
        arguments.append(Formal(namespace.take(wanted), symbols.annotation(type_).node))
    results = tuple(output.type for output in layer.outputs) or (NONE,)
    returns = results[0] if len(results) == 1 else Type("tuple", results)
    message = (
        f"{layer.schema} has no Paddle code yet: write {function_name}() in model.py"
    )
    body: list[ast.stmt] = [
        ast.Raise(name("NotImplementedError")(message).node, None),
    ]
    doc = f"To do: compute what PyTorch's `{layer.schema}` computes."
    return FunctionSource(
        function_name, arguments, node(symbols.annotation(returns)), body, doc
    )
