"""Check one TorchScript expression on every combination of its variables' values."""

import ast
import itertools
import re

from support.conversions import from_python, scripted


def split(table):
    return [part.strip() for part in re.split("; |\n", table) if part.strip()]


def check_expression(expression, values):
    """Statements may come first, separated by ` -> `."""
    *statements, result = expression.split(" -> ")
    lines = [*statements, f"return {result}"]
    tree = ast.parse("\n".join(lines))
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    names = [name for name in values if name in used]
    signature = ", ".join(f"{name}: {values[name][0]}" for name in names)
    function = from_python("\n    ".join([f"def f({signature}):", *lines]))
    calls = itertools.product(*(values[name][1] for name in names))
    scripted(function, *calls, may_raise=True, tolerance=1e-12)
