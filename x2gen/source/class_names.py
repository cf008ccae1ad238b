"""Name the variants of a class for what tells them apart."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from x2gen.ir.program import LayerClass, Module, Program

Traits = Callable[[Module], list[str]]
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Za-z][a-z]*\d*[a-z]*")


def class_names(program: Program) -> dict[LayerClass, str]:
    """Two may still be equal, where nothing that has a name tells them apart."""
    called = {module.class_name for module in program.root.walk() if module.methods}
    alike: dict[str, list[LayerClass]] = defaultdict(list)
    for shared in program.classes:
        first = shared.instances[0]
        never_runs = not first.methods and first.class_name in called
        alike[first.class_name + "Weights" * never_runs].append(shared)
    return {
        shared: name
        for stem, variants in alike.items()
        for shared, name in zip(variants, _names(stem, variants, program.root))
    }


def _names(stem: str, variants: list[LayerClass], root: Module) -> Iterator[str]:
    if not variants[1:]:
        yield stem
        return
    groups = [shared.instances for shared in variants]
    usual = max(groups, key=lambda group: (root in group, len(group)))
    rests = [[m for g in groups if g is not own for m in g] for own in groups]
    roles = [_only(*pair, _attributes) for pair in zip(groups, rests)]
    for own, rest, role in zip(groups, rests, roles):
        if own is usual and not all(roles):
            yield stem
        elif role and _words(role, stem):
            yield _in_role(stem, role)
        else:
            yield next(_by_difference(stem, own, rest, usual, root), stem)


def _by_difference(
    stem: str, own: list[Module], rest: list[Module], usual: list[Module], root: Module
) -> Iterator[str]:
    for traits in (_members, _parameters):
        if (extra := _only(own, rest, traits)) and _words(extra):
            yield f"{stem}With{_words(extra)}"
        if (lacking := _only(usual, own, traits)) and _words(lacking):
            yield f"{stem}Without{_words(lacking)}"
    if end := _only(own, rest, lambda module: _ends(module, root)):
        yield _in_role(stem, end)
    if operator := _only(own, rest, _operators):
        yield f"{stem}With{_words(operator)}"
    if place := _only(own, rest, _places):
        yield _in_role(stem, place)
    if root in usual:
        yield f"Inner{stem}"


def _only(own: list[Module], rest: list[Module], traits: Traits) -> str:
    """The first trait that all of `own` have, and none of `rest`."""
    common = set.intersection(*({*traits(module)} for module in own))
    common.difference_update(*map(traits, rest))
    return next((trait for trait in traits(own[0]) if trait in common), "")


def _attributes(module: Module) -> list[str]:
    return [name for name in module.path if not name.isdigit()]


def _members(module: Module) -> list[str]:
    return [name for name in (*module.children, *module.weights) if not name.isdigit()]


def _parameters(module: Module) -> list[str]:
    """Only those that the source has named."""
    params = (p for method in module.methods.values() for p in method.params[2:])
    return [p.name for p in params if p.name[3:] and not p.name[-1].isdigit()]


def _ends(module: Module, root: Module) -> list[str]:
    """Whether it starts or ends a list."""
    holder = root.descend(module.path[:-1])
    items = [*holder.children.values()] if holder.is_list else [None]
    return ["first"] * (items[0] is module) + ["last"] * (items[-1] is module)


def _operators(module: Module) -> list[str]:
    layers = (x for method in module.methods.values() for x in method.body.walk())
    return [x.kernel.split("::")[1] for x in layers if not x.schema.plain]


def _places(module: Module) -> list[str]:
    """Such as `stage2`, for `stages.2`."""
    pairs = zip(module.path, module.path[1:])
    return [name.removesuffix("s") + key for name, key in pairs if key.isdigit()]


def _in_role(stem: str, role: str) -> str:
    """`T5DecoderStack` for `T5Stack` as a `decoder`. A name such as `BatchNorm2d` stays whole."""
    starts = [word.start() for word in _WORD.finditer(stem)]
    place = 0 if re.search(r"\d[dD]$", stem) else max(starts, default=0)
    return stem[:place] + _words(role, stem) + stem[place:]


def _words(name: str, stem: str = "") -> str:
    """Capitalised, and without those that `stem` has, in full or shortened."""
    known = [word.lower() for word in _WORD.findall(stem)]
    return "".join(
        word[0].upper() + word[1:]
        for word in _WORD.findall(name)
        if not any(re.match(".*".join(word.lower()), other) for other in known)
    )
