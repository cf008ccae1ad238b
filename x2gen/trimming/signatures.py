"""Drop the parameters that pruning leaves idle, and the helpers that only pass on."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from x2gen.trimming.findings import Findings
from x2gen.trimming.pruning import Acts, edited, rebuilt, substituted
from x2gen.trimming.syntax import counted, parameters

# Gives a call of a helper as it must now read, or None if it cannot be adapted.
Adapter = Callable[[ast.Call], "ast.Call | None"]


def without_defaults(function: ast.FunctionDef, found: Findings) -> ast.FunctionDef:
    """To pass what no call passed must fail, since its branches may be gone."""
    unused = {
        formal: default
        for formal, default in parameters(function.args)
        if default and formal not in found.given
    }
    if not unused:
        return function
    binds, start = counted(function.body)[1], bool(ast.get_docstring(function))
    fixed = {f.arg: default for f, default in unused.items() if not binds[f.arg]}
    body = [substituted(statement, fixed) for statement in function.body]
    body[start:start] = [
        ast.Assign([ast.Name(formal.arg, ast.Store())], default)
        for formal, default in unused.items()
        if binds[formal.arg] and _is_read_first(formal.arg, body)
    ]
    return edited(_without(function, list(unused)), body=body)


def _is_read_first(name: str, body: list[ast.stmt]) -> bool:
    for statement in body:
        reads, binds = counted([statement])
        if reads[name] or binds[name]:
            return bool(reads[name]) or not isinstance(statement, ast.Assign)
    return False


def _without(function: ast.FunctionDef, dropped: list[ast.arg]) -> ast.FunctionDef:
    formals = function.args
    kept = [pair for pair in parameters(formals) if pair[0] not in dropped]
    named = [pair for pair in kept if pair[0] in formals.kwonlyargs]
    changed = edited(
        formals,
        args=[formal for formal in formals.args if formal not in dropped],
        defaults=[d for f, d in kept if d and f not in formals.kwonlyargs],
        kwonlyargs=[formal for formal, _ in named],
        kw_defaults=[default for _, default in named],
    )
    return edited(function, args=changed)


def shortened(
    function: ast.FunctionDef, acts: Acts
) -> tuple[ast.FunctionDef, Adapter] | None:
    """One change to a pruned helper that its callers must follow."""
    if _passes_on(function):
        return function, _called_directly
    reads = counted(function.body)[0]
    for place, formal in enumerate(function.args.args):
        if not reads[formal.arg] and not function.args.posonlyargs:
            return _without(function, [formal]), _omitting(place, formal.arg, acts)
    return None


def _passes_on(function: ast.FunctionDef) -> bool:
    """Whether it only calls its first argument with the others."""
    formals = function.args
    names = [formal.arg for formal in formals.args]
    names += [f"*{formals.vararg.arg}"] if formals.vararg else []
    names += [f"**{formals.kwarg.arg}"] if formals.kwarg else []
    match function.body[bool(ast.get_docstring(function)) :]:
        case [ast.Return(ast.Call(ast.Name()) as call)] if not formals.defaults:
            parts = call.func, *call.args, *call.keywords
            return list(map(ast.unparse, parts)) == names
    return False


def _called_directly(call: ast.Call) -> ast.Call | None:
    if not call.args or not isinstance(call.args[0], ast.Name | ast.Attribute):
        return None
    return edited(call, func=call.args[0], args=call.args[1:])


def _omitting(place: int, name: str, acts: Acts) -> Adapter:
    def adapt(call: ast.Call) -> ast.Call | None:
        is_spread = any(type(arg) is ast.Starred for arg in call.args[: place + 1])
        is_open = len(call.args) <= place and None in (k.arg for k in call.keywords)
        named = [keyword for keyword in call.keywords if keyword.arg == name]
        if is_spread or is_open or any(map(acts, call.args[place : place + 1] + named)):
            return None
        args = call.args[:place] + call.args[place + 1 :]
        others = [keyword for keyword in call.keywords if keyword not in named]
        return edited(call, args=args, keywords=others)

    return adapt


def adapted(caller: ast.stmt, name: str, adapt: Adapter) -> ast.stmt | None:
    """None if it mentions the helper in a way that cannot be adapted."""
    failed = []

    def visit(node: Any) -> Any:
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name:
            if made := adapt(rebuilt(node, visit, func=node.func)):
                return made
        match node:
            case ast.Call(ast.Attribute(attr="partial"), [ast.Name(first), other], []):
                if first == name and adapt is _called_directly:
                    return visit(other)
        if isinstance(node, ast.Name) and node.id == name:
            failed.append(node)
        return rebuilt(node, visit)

    result = visit(caller)
    return None if failed else result
