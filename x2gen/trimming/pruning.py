"""Take out of a helper what no call reaches, and what that leaves idle.

Trees are never changed: a part that stays as it is remains the same object.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from x2gen.ir.code import map_children
from x2gen.source.idioms import negated
from x2gen.source.trees import Body, leaves
from x2gen.trimming.cases import Exactly
from x2gen.trimming.findings import Findings
from x2gen.trimming.syntax import counted, nodes_in, parameters

Acts = Callable[[ast.AST], bool]


def rebuilt(node: Any, change: Callable[[Any], Any], **fields: Any) -> Any:
    """With `change` applied to each child. A statement may become several, or none."""
    for name, old in ast.iter_fields(node):
        if name not in fields and isinstance(old, ast.AST):
            fields[name] = change(old)
        elif name not in fields and isinstance(old, list):
            new = (change(item) if isinstance(item, ast.AST) else item for item in old)
            fields[name] = [n for m in new for n in (m if type(m) is list else [m])]
    return edited(node, **fields)


def edited(node: Any, **fields: Any) -> Any:
    if all(getattr(node, name) == new for name, new in fields.items()):
        return node
    copy = map_children(node, lambda child: child)
    vars(copy).update(fields, original=getattr(node, "original", node))
    return copy


def substituted(node: Any, values: dict[str, ast.expr]) -> Any:
    if isinstance(node, ast.Name):
        return values.get(node.id, node) if isinstance(node.ctx, ast.Load) else node
    match node := rebuilt(node, lambda child: substituted(child, values)):
        case ast.UnaryOp(ast.Not(), ast.Constant(value)):
            return ast.Constant(not value)
        case ast.Call(ast.Name("bool"), [ast.Constant(value)]):
            return ast.Constant(bool(value))
    return node


class Pruner:
    def __init__(self, found: Findings, acts: Acts) -> None:
        """`acts` says whether code can matter although its result is unused."""
        self.found, self.acts = found, acts

    def helper(self, tree: ast.stmt) -> ast.stmt:
        if isinstance(tree, ast.ClassDef):
            return edited(tree, body=[self.helper(part) for part in tree.body])
        if not isinstance(tree, ast.FunctionDef):
            return tree
        pruned = self.node(tree)
        if pruned is tree:
            return tree
        doc = pruned.body[: bool(ast.get_docstring(pruned))]
        rest = [*self.guards(tree), *pruned.body[len(doc) :]]
        return edited(pruned, body=[*doc, *rest])

    def outcome(self, test: ast.expr) -> bool | None:
        outcomes = self.found.truths.get(test, ())
        return next(iter(outcomes)) if len(outcomes) == 1 else None

    def guards(self, function: ast.FunctionDef) -> Iterator[ast.stmt]:
        """A mode that the user edits must not fall into another's branch."""
        tests = (n for n in nodes_in(function) if isinstance(n, ast.Compare))
        decided = [n for n in tests if self.outcome(n) is not None]
        for formal, _ in parameters(function.args):
            held = self.found.held[formal]
            is_mode = all(type(case) is Exactly and case.kind == "str" for case in held)
            if (
                is_mode
                and formal in self.found.given
                and counted(decided)[0][formal.arg]
            ):
                modes = tuple(sorted(case.value for case in held))
                test = f"in {modes!r}" if modes[1:] else f"== {modes[0]!r}"
                yield ast.Assert(ast.parse(f"{formal.arg} {test}", mode="eval").body)

    def node(self, node: Any) -> Any:
        match node:
            case ast.If(test, body, orelse):
                if (outcome := self.outcome(test)) is not None:
                    return self.suite(body if outcome else orelse)
                return branch(node, self.test(test), *map(self.suite, (body, orelse)))
            case ast.IfExp(test, body, orelse):
                if (outcome := self.outcome(test)) is not None:
                    return self.node(body if outcome else orelse)
                return rebuilt(node, self.node, test=self.test(test))
            case ast.FunctionDef() | ast.For() | ast.While() | ast.With():
                body = self.suite(node.body) or [ast.Pass()]
                return rebuilt(node, self.node, body=body)
            case ast.BoolOp():
                return self.operands(node, self.node)
            case ast.Call(args=args) if len(places := self.found.passes[node]) == 1:
                (place,) = places
                others = [arg for n, arg in enumerate(args) if n != place]
                if place is not None and not any(
                    map(self.acts, others + node.keywords)
                ):
                    return self.node(args[place])
        return rebuilt(node, self.node)

    def suite(self, body: Body) -> Body:
        kept: Body = []
        for statement in body:
            if not leaves(kept):
                pruned = self.node(statement)
                kept += pruned if isinstance(pruned, list) else [pruned]
        return kept

    def test(self, test: ast.expr) -> ast.expr:
        """Only its truth matters."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return edited(test, operand=self.test(test.operand))
        if isinstance(test, ast.BoolOp):
            return self.operands(test, self.test)
        return self.node(test)

    def operands(self, node: ast.BoolOp, prune: Callable[[Any], Any]) -> ast.expr:
        ends, kept = isinstance(node.op, ast.Or), list[ast.expr]()
        for part in node.values:
            is_result = part is node.values[-1] and (prune != self.test or not kept)
            if is_result or self.outcome(part) is not (not ends):
                kept.append(prune(part))
            if self.outcome(part) is ends:
                break
        return edited(node, values=kept) if kept[1:] else kept[0]


def branch(node: ast.If, test: ast.expr, body: Body, orelse: Body) -> ast.If | Body:
    if not body:
        test, body, orelse = negated(test), orelse, []
    return edited(node, test=test, body=body, orelse=orelse) if body else []


def tidied(function: Any, acts: Acts) -> Any:
    """Without the variables that are now unused, or only another's second name."""
    if isinstance(function, ast.ClassDef):
        return edited(function, body=[tidied(part, acts) for part in function.body])
    while isinstance(function, ast.FunctionDef) and hasattr(function, "original"):
        shorter = _Tidier(function, acts).result
        if shorter is function:
            break
        function = shorter
    return function


class _Tidier:
    def __init__(self, function: ast.FunctionDef, acts: Acts) -> None:
        self.acts, self.renamed = acts, dict[str, ast.expr]()
        self.reads, self.binds = counted([function])
        self.formals = {formal.arg for formal, _ in parameters(function.args)}
        result = edited(function, body=self.suite(function.body) or [ast.Pass()])
        self.result = substituted(result, self.renamed) if self.renamed else result

    def suite(self, body: Body) -> Body:
        kept: Body = []
        for statement in (s for old in body for s in self.statement(old)):
            match kept[-1:], statement:
                case [ast.Assign([ast.Name(a)], value)], ast.Return(ast.Name(b)) if (
                    a == b
                ):
                    statement = edited(statement, value=value)
                    vars(statement)["original"] = kept.pop()
            kept.append(statement)
        return kept

    def statement(self, node: Any) -> Iterable[ast.stmt]:
        match node:
            case ast.FunctionDef(name) if not self.reads[name]:
                return []
            case ast.If(test, body, orelse):
                made = branch(node, test, self.suite(body), self.suite(orelse))
                return made if isinstance(made, list) else [made]
            case ast.FunctionDef() | ast.For() | ast.While() | ast.With():
                return [edited(node, body=self.suite(node.body) or [ast.Pass()])]
            case ast.Assign([ast.Tuple(names) as left], ast.Tuple(values) as right):
                if len(names) == len(values) and ast.Starred not in map(type, values):
                    pairs = [p for p in zip(names, values) if not self.is_idle(*p)]
                    if len(pairs) < 2:
                        return [edited(node, targets=[t], value=v) for t, v in pairs]
                    left = edited(left, elts=[name for name, _ in pairs])
                    right = edited(right, elts=[value for _, value in pairs])
                    return [edited(node, targets=[left], value=right)]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
                return [] if value and self.is_idle(target, value) else [node]
        return [node]

    def is_idle(self, target: ast.expr, value: ast.expr) -> bool:
        if isinstance(target, ast.Name) and isinstance(value, ast.Name):
            is_alias = self.binds[target.id] == self.binds[value.id] == 1
            if is_alias and value.id in self.formals:
                self.renamed[target.id] = value
                return True
            if target.id == value.id:
                return True
        names = target.elts if isinstance(target, ast.Tuple) else [target]
        is_unread = all(type(n) is ast.Name and not self.reads[n.id] for n in names)
        return is_unread and not self.acts(value)
