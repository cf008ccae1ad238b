"""Let a method that cannot be converted raise, so that the rest of the model converts."""

from __future__ import annotations

from x2gen.errors import Problem
from x2gen.ir.graph import Function
from x2gen.ir.program import Module, Program
from x2gen.optimizer.structure.spelling import spell_layers
from x2gen.optimizer.structure.unused import drop_unused_attributes


def set_aside_refused_methods(program: Program) -> None:
    """The problems stay if the root's `forward` meets one, or all its methods do."""
    if not program.problems or program.generation:  # `generate` needs every method
        return
    causes: dict[Function, Problem] = {}
    functions = program.functions()
    for function in functions:
        callees = (callee for layer in function.body.walk() for callee in layer.callees)
        if met := [*function.problems, *filter(None, map(causes.get, callees))]:
            causes[function] = met[0]
    methods = program.root.methods
    needed = [*program.implicit, methods.get("forward"), methods.get("__call__")]
    public = [m for m in methods.values() if m.is_entry and m.name[0] != "_"]
    # A problem of a function that was since inlined could be anywhere.
    placed = {problem for function in functions for problem in function.problems}
    if (
        causes.keys() & needed
        or causes.keys() >= {*public}
        or {*program.problems} - placed
    ):
        return
    program.problems = []
    for function, cause in causes.items():
        if isinstance(function.owner, Module):
            label = ".".join([*function.owner.path, function.name])
            program.unconverted[label] = (
                f"{label}() is not converted, and raises. {cause}"
            )
            function.only_raise(f"x2gen could not convert {function.name}. {cause}")
    drop_unused_attributes(program)
    spell_layers(program)
