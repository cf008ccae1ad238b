"""The IR as text, for `x2gen inspect --ir` and for debugging passes."""

from __future__ import annotations

from itertools import zip_longest

from x2gen.ir.code import Code
from x2gen.ir.graph import (
    LOOP_TESTS,
    Block,
    Const,
    Function,
    Layer,
    Member,
    Operand,
    Value,
)
from x2gen.ir.program import Program


def program_text(program: Program) -> str:
    stock = [
        f"{module.label} = {module.stock.name}"
        for module in program.root.walk()
        if module.stock
    ]
    shared = [
        f"class {', '.join(module.label for module in group.instances)}"
        for group in program.classes
        if len(group.instances) > 1
    ]
    functions = [function_text(function) for function in program.functions()]
    return "\n\n".join(filter(None, ["\n".join([*stock, *shared]), *functions]))


def function_text(function: Function) -> str:
    return _Printer(function).text


class _Printer:
    def __init__(self, function: Function) -> None:
        self.names: dict[Value, str] = {}
        self.lines: list[str] = []
        owner = f"{function.owner.label}." if function.owner else ""
        self.block(f"def {owner}{function.name}", function.body, "")
        self.text = "\n".join(self.lines)

    def block(self, head: str, block: Block, indent: str) -> None:
        params = ", ".join(map(self.declare, block.params))
        self.lines.append(f"{indent}{head}({params}):")
        for layer in block.layers:
            self.layer(layer, indent + "  ")
        results = ", ".join(map(self.operand, block.results))
        self.lines.append(f"{indent}  {block.exit.value} {results}".rstrip())
        self.lines[-1] += _varying(block.code)

    def layer(self, layer: Layer, indent: str) -> None:
        args = [
            (f"{argument.name}=" if argument else "") + self.operand(arg)
            for argument, arg in zip_longest(layer.schema.arguments, layer.args)
            if arg is not None
        ]
        call = f"{layer.schema}{_settings(layer)}({', '.join(args)})"
        outputs = [self.declare(v) if v.uses else "_" for v in layer.outputs]
        assigned = f"{', '.join(outputs)} = " if outputs else ""
        self.lines.append(indent + assigned + call + _varying(layer.code))
        for block in layer.blocks:
            self.block("block", block, indent + "  ")

    def declare(self, value: Value) -> str:
        facts = value.facts
        known = [facts.dtype, facts.rank is not None and f"rank {facts.rank}"]
        suffix = ", ".join(text for text in known if text)
        return f"{self.operand(value)}: {value.type}{f'<{suffix}>' if suffix else ''}"

    def operand(self, operand: Operand) -> str:
        if isinstance(operand, Const):
            return repr(operand.value)
        if isinstance(operand, Member):
            return ".".join(["self", *operand.path])
        return self.names.setdefault(operand, f"%{operand.name}{len(self.names)}")


def _varying(code: Code) -> str:
    """The attributes that a shared class reads in place of this instance's constants."""
    names = [
        f"self.{s.content.path[0]}" for s in code.slots if type(s.content) is Member
    ]
    return f"  # {', '.join(names)}" if names else ""


def _settings(layer: Layer) -> str:
    weight = layer.weight
    shown = [
        *([layer.name] if layer.name else (c.name for c in layer.callees)),
        *layer.pattern,
        *map(str, layer.types),
        *([f"{weight.dtype}{weight.shape}"] if weight else []),
        *([layer.form.value] if layer.form in LOOP_TESTS else []),
    ]
    return f"[{', '.join(shown)}]" if shown else ""
