"""The end of the root's `__init__`: what concerns the model as a whole."""

from __future__ import annotations

from collections.abc import Iterator

from x2gen.emitters.expression import ops, statement
from x2gen.emitters.members import SELF, Members
from x2gen.emitters.rules.stock import STATISTICS
from x2gen.ir.program import Module
from x2gen.source.trees import Body


def finish(members: Members, has_stored: bool, ties: Body) -> Body:
    root, body = members.root, []
    stocks = (module.stock.name for module in root.walk() if module.stock)
    if any(name.partition(".")[2].startswith(("Linear", "Conv")) for name in stocks):
        body.append(statement(ops.initialise(SELF)))
    body += ties
    if has_stored or any(map(_is_quantised, root.walk())):
        body.append(statement(ops.read_stored(SELF)))
    if frozen := [members.access(SELF, root, path) for path in _frozen(root, members)]:
        body.append(statement(ops.freeze(*frozen)))
    return body


def _is_quantised(module: Module) -> bool:
    """No other ready-made layer holds constants."""
    held = (key for key, weight in module.weights.items() if not weight.is_parameter)
    return bool(module.stock) and any(key not in STATISTICS for key in held)


def _frozen(module: Module, members: Members) -> Iterator[tuple[str, ...]]:
    """The paths of the largest parts in which nothing trains."""
    weights = (w for inner in module.walk() for w in inner.weights.values())
    flags = {weight.trainable for weight in weights if weight.is_parameter}
    if flags == {False}:
        yield module.path
    elif False in flags:
        for key, weight in module.weights.items():
            if (
                weight.is_parameter
                and not weight.trainable
                and members.keys(module, key)
            ):
                yield *module.path, key
        for child in module.children.values():
            yield from _frozen(child, members)
