"""Make the layers and weights that have several names one object again."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator

from x2gen.emitters.expression import assign
from x2gen.emitters.members import SELF, Members
from x2gen.ir.program import Module, Program
from x2gen.ir.weights import Weight
from x2gen.source.trees import Body

Path = tuple[str, ...]


def tie_aliases(instances: list[Module], members: Members) -> Body:
    """Those that lie inside each of a class's instances, and in the same way."""
    first, *others = ([*_own_aliases(module)] for module in instances)
    if not instances[0].path or any(own != first for own in others):
        return []
    return [_tie(members, instances[0], *pair) for pair in first]


def _own_aliases(module: Module) -> Iterator[tuple[Path, Path]]:
    depth = len(module.path)
    for name, alias in module.aliases.items():
        if alias.target.path[:depth] == module.path:
            yield (name,), alias.target.path[depth:]


def tie_rest(
    program: Program, members: Members, built: Callable[[Module], object]
) -> Body:
    """For the root. `built` is equal for layers that are made by equal calls."""
    root = program.root
    holders = Counter(w for module in root.walk() for w in module.weights.values())
    tied = {weight for weight, count in holders.items() if count > 1}
    same = _same_layers(program, tied, built) if tied else {}
    pairs = [(module.path, first.path) for module, first in same.items()]
    replaced = {inner for module in same for inner in module.walk()}
    owners: dict[Weight, Path] = {}
    for module in (module for module in root.walk() if module not in replaced):
        for key, weight in module.weights.items():
            if weight in tied and members.keys(module, key):
                path = (*module.path, key)
                if owners.setdefault(weight, path) != path:
                    pairs.append((path, owners[weight]))
    for shared in program.classes:
        is_done = bool(tie_aliases(shared.instances, members))
        for module in shared.instances:
            done = dict(_own_aliases(module)) if is_done else {}
            pairs += (
                ((*module.path, name), alias.target.path)
                for name, alias in module.aliases.items()
                if (name,) not in done
            )
    return [_tie(members, root, *pair) for pair in pairs]


def _same_layers(
    program: Program, tied: set[Weight], built: Callable[[Module], object]
) -> dict[Module, Module]:
    """The outermost ones that an earlier layer can stand for in every way."""
    written = {
        getattr(layer.args[0], "target", None)
        for function in program.functions()
        for layer in function.body.walk()
        if layer.kernel == "prim::SetAttr"
    }
    # A class may have tied its own aliases by then.
    for module in list(program.root.walk())[1:]:
        written.update(module.descend(path) for _, path in _own_aliases(module))
    settings = {
        m: shared.settings for shared in program.classes for m in shared.instances
    }

    def is_plain(module: Module) -> bool:
        """Nothing of its own could be changed through its other name."""
        literals = settings.get(module, ())
        held = (v for key, v in module.attributes.items() if key not in literals)
        is_fixed = all(isinstance(v, int | float | str | None) for v in held)
        return is_fixed and not (module.aliases or module in written)

    found: dict[Module, Module] = {}
    first: dict[object, Module] = {}

    def visit(module: Module) -> None:
        inside = list(module.walk())
        weights = [w for inner in inside for w in inner.weights.values()]
        if module.path and weights and tied.issuperset(weights):
            if all(map(is_plain, inside)):
                modes = (inner.training for inner in inside)
                key = repr(built(module)), *modes, *weights
                if first.setdefault(key, module) is not module:
                    found[module] = first[key]
                    return
        for child in module.children.values():
            visit(child)

    visit(program.root)
    return found


def _tie(members: Members, holder: Module, path: Path, source: Path) -> ast.stmt:
    return assign(*(members.access(SELF, holder, own) for own in (path, source)))
