"""`x2gen inspect`: what a model holds, and whether it converts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from x2gen.capture.examples import Live
from x2gen.commands.terminal import Progress, Reply
from x2gen.conversion import read_source
from x2gen.emitters.members import Members
from x2gen.errors import UnsupportedError
from x2gen.ir.graph import IF, LOOP, Function
from x2gen.ir.printer import program_text
from x2gen.ir.program import Module, Program, held_tensors
from x2gen.optimizer.pipeline import optimize
from x2gen.parser.limits import room_to_nest
from x2gen.plugins import loaded
from x2gen.source.assembly import assemble


def inspect_file(
    source: Path | Live, with_ir: bool, plugins: Sequence[Path], progress: Progress
) -> Reply:
    with room_to_nest(), loaded(plugins):
        return _inspected(source, with_ir, progress)


def _inspected(source: Path | Live, with_ir: bool, progress: Progress) -> Reply:
    progress("reading")
    with read_source(source) as program:
        pass
    entries = [m for m in program.root.methods.values() if m.is_entry]
    data: dict[str, Any] = {
        "modules": [_module(module) for module in program.root.walk()],
        "signatures": [_signature(m) for m in entries if m.name != "__call__"],
        "operators": dict(_operator_counts(program).most_common()),
        "extra_files": sorted(program.extra_files),
    }
    progress("optimizing")
    refusal = _refusal(program)
    data["missing"] = list(map(asdict, refusal.problems)) if refusal else []
    text = "\n".join(_lines(data))
    data["unconverted"] = program.unconverted
    verdict = "Nothing is missing: the model converts."
    verdict = "The rest converts." if program.unconverted else verdict
    text += "\n".join(["\n", *program.unconverted.values(), str(refusal or verdict)])
    if with_ir:
        data["ir"] = program_text(program)
        text += f"\n\n{data['ir']}"
    return Reply(text, data)


def _refusal(program: Program) -> UnsupportedError | None:
    try:
        optimize(program)
        assemble(program, Members(program))
    except UnsupportedError as error:
        return error
    return None


def _module(module: Module) -> dict[str, Any]:
    weights = {weight for m in module.walk() for weight in m.weights.values()}
    return {
        "path": list(module.path),
        "class": module.class_name,
        "parameters": sum(w.data.size for w in weights if w.is_parameter),
    }


def _signature(method: Function) -> str:
    arguments = []
    for index, param in enumerate(method.params[1:], 1):
        text = f"{param.name}: {param.type}"
        if index in method.defaults:
            default = method.defaults[index]
            text += " = ..." if any(held_tensors(default)) else f" = {default!r}"
        arguments.append(text)
    return f"{method.name}({', '.join(arguments)}) -> {method.returns}"


def _operator_counts(program: Program) -> Counter[str]:
    """A function's operators count once for each place that calls it."""
    counts: dict[Function, Counter[str]] = {}
    called: set[Function] = set()
    for function in program.functions():
        found = counts[function] = Counter()
        for layer in function.body.walk():
            if layer.kernel in (IF, LOOP) or not layer.kernel.startswith("prim::"):
                found[layer.kernel] += 1
            for callee in layer.callees:
                found.update(counts[callee])
                called.add(callee)
    return sum((c for f, c in counts.items() if f not in called), Counter())


def _lines(data: dict[str, Any]) -> Iterator[str]:
    yield "Modules"
    for module in data["modules"]:
        path, count = module["path"], module["parameters"]
        name = f"{path[-1]}: " if path else ""
        size = f" ({count:,} parameters)" if count else ""
        yield f"{'  ' * (len(path) + 1)}{name}{module['class']}{size}"
    sections = {
        "Methods": data["signatures"],
        "Operators": [f"{n:5} {name}" for name, n in data["operators"].items()],
        "Extra files": data["extra_files"],
    }
    for title, items in sections.items():
        if items:
            yield f"\n{title}"
            yield from (f"  {item}" for item in items)
