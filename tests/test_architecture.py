"""What is known about an operator stays in its record."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import x2gen.emitters
from x2gen.emitters.registry import current

PACKAGE = Path(x2gen.__file__).parent
MOST_FILES = 2


def named_operators(path):
    """In full, or in a list that `kernels` completes."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"\baten::\w+", node.value)
        elif isinstance(node, ast.Call) and node.args:
            callee = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
            if callee in ("kernels", "aten", "aten_schema"):
                words = str(getattr(node.args[0], "value", "")).split()
                yield from (f"aten::{word.partition('.')[0]}" for word in words)


def test_no_tensor_operator_is_named_all_over():
    records = current().operators
    files = defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        if path.relative_to(PACKAGE).parts[0] not in ("emitters", "runtime"):
            for name in named_operators(path):
                # With overloads for numbers or lists, it is part of the language too.
                if (name, False) in records and (name, True) not in records:
                    files[name].add(path.name)
    assert {k: v for k, v in files.items() if len(v) > MOST_FILES} == {}


def test_no_pass_keeps_a_table_of_tensor_operators():
    records = current().operators
    of_tensors = {name for name, _ in records if (name, True) not in records}
    for path in PACKAGE.rglob("*.py"):
        text = "" if "emitters" in path.parts else path.read_text("utf-8")
        for table in re.findall(r'kernels\(\s*"+([^"]*)"', text):
            named = of_tensors & {f"aten::{word}" for word in table.split()}
            assert len(named) <= 2, (path.name, named)


def test_every_built_in_operator_declares_its_effects():
    records = current().operators.items()
    assert [key for key, r in records if r.emitters and not r.effects] == []


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for name in re.findall(r"^class ([A-Z]\w+)", path.read_text("utf-8"), re.M):
            if "runtime" not in path.parts:
                files[name].append(path.name)
    assert {name: found for name, found in files.items() if len(found) > 1} == {}
