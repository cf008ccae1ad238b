"""What the statement that a frame is running says of a test in it."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from functools import lru_cache
from types import FrameType

from x2gen.ir.source import is_inside_torch

_EXPORTING = re.compile(r"[\w.]*\bis_(torchdynamo_)?(compiling|exporting)\(\)")
# The files through which a test reaches the shape environment.
_PLUMBING = (
    "sym_node.py",
    "symbolic_shapes.py",
    "recording.py",
    "proxy_tensor.py",
    "non_strict_utils.py",
    "__init__.py",
)


def deciding_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and _is_plumbing(frame):
        frame = frame.f_back
    return frame


def _is_plumbing(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    is_own = frame.f_globals.get("__package__") == __package__
    return is_own or (is_inside_torch(file) and file.endswith(_PLUMBING))


def only_validates(frame: FrameType) -> bool:
    """Whether the test can only decide between going on and raising."""
    match running(frame):
        case ast.Assert() | ast.If(body=[ast.Raise()], orelse=[]):
            return True
    return frame.f_code.co_name in ("_assert", "_check_with")


def asserts_one_test(frame: FrameType) -> bool:
    """Whether a test in the statement can only be one that must be true."""
    statement = running(frame)
    if not isinstance(statement, ast.Assert):
        return False
    choices = (ast.Or, ast.Not, ast.IfExp, ast.comprehension)
    names = ("bool", "max", "min", "any", "all", "sorted")
    return not any(
        isinstance(node, choices) or getattr(node, "id", "") in names
        for node in ast.walk(statement.test)
    )


def starts_loop(frame: FrameType) -> bool:
    statement = running(frame)
    if isinstance(statement, ast.Assign | ast.Return):
        return any(map(_makes_items, ast.walk(statement)))
    return isinstance(statement, ast.For | ast.While)


def _makes_items(node: ast.AST) -> bool:
    match node:
        case ast.comprehension() | ast.BinOp(ast.List() | ast.Tuple(), ast.Mult()):
            return True
    return False


def loops_only_for_export(frame: FrameType) -> bool:
    """As in `if not is_exporting(): solve() else: for ...`."""
    match running(frame):
        case ast.If(ast.UnaryOp(ast.Not(), ast.Call()), eager, exported):
            pass
        case ast.If(ast.Call(), exported, eager):
            pass
        case _:
            return False
    has_loop = [any(isinstance(s, ast.For) for s in arm) for arm in (eager, exported)]
    return bool(eager) and has_loop == [False, True]


def is_idle(frame: FrameType) -> bool:
    """As in `length > 1 and mask is None`, where there is a mask."""
    statement = running(frame)
    test = getattr(statement, "test", getattr(statement, "value", None))
    if not (isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)):
        return False
    acts = (n for n in ast.walk(test) if isinstance(n, ast.Call | ast.NamedExpr))
    if not all(map(_asks_for_export, acts)):
        return False
    return any(_is_false(operand, frame.f_locals) for operand in test.values)


def _asks_for_export(node: ast.expr) -> bool:
    """A call such as `torch.compiler.is_compiling()`, which is true here."""
    return bool(_EXPORTING.fullmatch(ast.unparse(node)))


def _is_false(operand: ast.expr, known: dict[str, object]) -> bool:
    match operand:
        case ast.Name(name):
            return known.get(name) is False
        case ast.UnaryOp(ast.Not(), call):
            return _asks_for_export(call)
        case ast.Compare(ast.Name(name), [op], [ast.Constant(None)]) if name in known:
            return isinstance(op, ast.IsNot if known[name] is None else ast.Is)
    return False


def running(frame: FrameType) -> ast.stmt | None:
    lines = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
    return _by_line("".join(lines)).get(frame.f_lineno)


@lru_cache(16)
def _by_line(text: str) -> dict[int, ast.stmt]:
    try:
        nodes = ast.walk(ast.parse(text))
    except SyntaxError:  # the file was edited after it was imported
        return {}
    return {  # inner statements come later, and win
        line: node
        for node in nodes
        if isinstance(node, ast.stmt)
        for line in range(node.lineno, (node.end_lineno or 0) + 1)
    }
