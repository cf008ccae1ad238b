"""Name each argument: as the source does where that is clear, else by its role."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

from x2gen.emitters.namespace import BUILTINS, IMPORTS, Namespace, identifier
from x2gen.emitters.rules.sizing import (
    DEPTH,
    HEAD_SIZE,
    HEADS,
    INPUT,
    OUTPUT,
    VOCABULARY,
    WIDTH,
)
from x2gen.ir.program import Module
from x2gen.optimizer.structure.resizing.choosing import Candidate

# What a name says that it is. The first that matches decides.
_KINDS = {
    None: r"max|position|kernel|stride|pad|image|img|patch|batch|window|seq|length|"
    r"_ids?$|_idx$|index|group|ratio|factor|scale|^_|head_hidden|type_vocab",
    HEAD_SIZE: r"head_?(dim|size|features)|dim_head|^d_(kv|k|v|head)$",
    HEADS: r"heads$|n_?head$|num_head$",
    DEPTH: r"layers?$|depth|blocks?$",
    VOCABULARY: r"vocab|tokens?$|words$|num_embeddings",
    OUTPUT: r"class|label|(^|_|^n)out|action|target",
    INPUT: r"(^|_)n?in($|_|put)",
    WIDTH: r"dim|size|width|feat|chan|hid|emb|^d_|planes|inner|units|filters",
}
_CLASSIFIES = re.compile(r"classif|^heads?$|^fc$|logit|score|^cls")
_PREDICTS_WORDS = re.compile(r"lm_head|vocab|^predictions$|^proj_out$|^embed_out$")
_NO_WORDS = re.compile(r"pos|wpe|type|segment")
_SAY_NOTHING = ("model", "layer", "layers", "block", "blocks", "module", "net", "self")


def classifies(entry: Candidate) -> bool:
    return entry.role == OUTPUT and _is_under(entry, _CLASSIFIES)


def predicts_words(entry: Candidate) -> bool:
    return entry.role == OUTPUT and _is_under(entry, _PREDICTS_WORDS)


def counts_no_words(entry: Candidate) -> bool:
    """The rows of a table that users index, but by positions or the like."""
    last = (module.path[-1] for module in entry.holders if module.path)
    return entry.role == VOCABULARY and any(map(_NO_WORDS.search, last))


def _is_under(entry: Candidate, pattern: re.Pattern[str]) -> bool:
    paths = ([p for p in module.path if not p.isdigit()] for module in entry.makers)
    return any(pattern.search(part) for path in paths for part in path[-2:])


def _kind(name: str) -> str | None:
    return next((k for k, words in _KINDS.items() if re.search(words, name)), None)


def _enclosing(root: Module, entry: Candidate) -> Iterator[Module]:
    """The user's modules that hold all of it, the outermost first."""
    path = tuple(commonprefix([module.path for module in entry.holders]))  # type: ignore[type-var]
    modules = (root.descend(path[:depth]) for depth in range(len(path) + 1))
    return (module for module in modules if not module.is_library)


def _suiting(entry: Candidate, module: Module, known: dict[str, Any]) -> list[str]:
    """The names in `known` that hold its value, and suit its role."""
    equal = [k for k, v in known.items() if type(v) is int and v == entry.size.value]
    # To the root, the `dim` of a child need not be what goes in or comes out.
    is_whole = not module.path or bool(module.configuration and not module.path[1:])
    is_end = entry.role in (INPUT, OUTPUT) and is_whole
    is_end &= known is not module.attributes
    for kind in (entry.role, WIDTH)[: 1 + is_end]:
        if names := [k for k in equal if _kind(k) == kind and identifier(k) == k]:
            return names
    return []


def configured_names(root: Module, entry: Candidate) -> list[str]:
    found = (_suiting(entry, m, m.configuration) for m in _enclosing(root, entry))
    return next(filter(None, found), [])


def constructor_names(root: Module, entry: Candidate) -> list[str]:
    return _suiting(entry, root, root.arguments)


def declared_names(root: Module, entry: Candidate) -> list[str]:
    """Those that the source's constructor takes, or its configuration holds."""
    modules = _enclosing(root, entry)
    found = (_suiting(entry, m, m.configuration | m.arguments) for m in modules)
    return next(filter(None, found), [])


def with_own_names(root: Module, entries: list[Candidate]) -> list[Candidate]:
    """Those that the source declares. Many convolutions have one width by chance."""
    declared = {entry: tuple(declared_names(root, entry)) for entry in entries}
    counts = Counter(declared.values())
    return [
        entry
        for entry, own in declared.items()
        if own and not (entry.is_spatial and counts[own] > 1)
    ]


def _source_names(root: Module, entry: Candidate) -> list[str]:
    held = (_suiting(entry, m, m.attributes) for m in _enclosing(root, entry))
    # An argument that the module did not keep may be any size of its kind.
    lost = [
        k for k, v in root.arguments.items() if v is None and _kind(k) == entry.role
    ]
    lost = lost if len(lost) == 1 and not entry.is_inner else []
    return declared_names(root, entry) or lost or next(filter(None, held), [])


def _by_role(entry: Candidate) -> str:
    unit = "channels" if entry.is_spatial else "features"
    if entry.role in (INPUT, OUTPUT):
        side = "in" if entry.role == INPUT else "out"
        return "num_classes" if classifies(entry) else f"{side}_{unit}"
    if entry.role != WIDTH:
        names = {HEADS: "num_heads", HEAD_SIZE: "head_dim", DEPTH: "num_layers"}
        return names.get(entry.role, "vocab_size")
    if not (entry.makers or entry.takers):
        return "channels" if entry.is_spatial else "num_features"
    if entry.is_spatial:
        return "channels" if entry.is_given else "mid_channels"
    return "intermediate_size" if entry.is_inner else "hidden_size"


def _places(entry: Candidate) -> list[str]:
    """The words in the path of the first layer that makes it."""
    path = next(iter(entry.makers or entry.holders)).path
    return [identifier(p) for p in path if not p.isdigit() and p not in _SAY_NOTHING]


def _from_source(root: Module, entries: list[Candidate]) -> dict[Candidate, str]:
    """Where equal numbers leave no doubt which is meant."""
    offers = {entry: _source_names(root, entry) for entry in entries}
    for entry, names in offers.items():
        # One count for an encoder and a decoder has the name of neither.
        parts = {part for module in entry.holders for part in module.path}
        partial = [name for name in names if name.partition("_")[0] in parts]
        if len({name.partition("_")[0] for name in partial}) > 1:
            names = [name for name in names if name not in partial]
        places = _places(entry)
        others = {p for other in entries for p in _places(other)}.difference(places)
        local = [name for name in names if name.partition("_")[0] in places]
        offers[entry] = local or [n for n in names if n.partition("_")[0] not in others]
    # Of equal widths, the one in the most layers is the hidden size.
    widths = [entry for entry in entries if "hidden_size" in offers[entry]]
    main = max(widths, key=lambda entry: entry.reach, default=None)
    if main and all(main.reach > 2 * e.reach for e in widths if e is not main):
        for entry in widths:
            offers[entry] = [
                n for n in offers[entry] if (n == "hidden_size") == (entry is main)
            ]
    found = {}
    for entry, names in offers.items():
        rivals = [e for e in entries if e is not entry and {*offers[e]} & {*names}]
        if names and not rivals:
            usual = _by_role(entry)
            found[entry] = min(names, key=lambda n: (n != usual, n.startswith("num_f")))
    return found


def name_all(root: Module, entries: list[Candidate]) -> dict[Candidate, str]:
    found = _from_source(root, entries)
    groups = defaultdict(list)
    for entry in entries:
        groups[_by_role(entry)].append(entry)
    for name, group in groups.items():
        group.sort(
            key=lambda entry: [m.path for m in root.walk()].index(entry.holders[0].path)
        )
        for entry in (entry for entry in group if entry not in found):
            rivals = [other for other in group if other is not entry]
            is_main = entry.role == WIDTH and all(
                entry.reach > 2 * e.reach for e in rivals
            )
            is_main |= entry.role == WIDTH and [e for e in group if e.is_given] == [
                entry
            ]
            is_free = name not in found.values() and (is_main or not rivals)
            is_free &= not _means_other_size(root, entry, name)
            found[entry] = name if is_free else _told_apart(entry, name, group)
    for entry, name in found.items():  # a number that tells nothing apart
        stem = _by_role(entry)
        if name == f"{stem}_1" and not any(
            n.startswith(stem) for e, n in found.items() if e is not entry
        ):
            found[entry] = name if _means_other_size(root, entry, stem) else stem
    namespace = Namespace([*BUILTINS, *IMPORTS, "self", "weights", "strict"])
    return {entry: namespace.take(found[entry]) for entry in entries}


def _means_other_size(root: Module, entry: Candidate, name: str) -> bool:
    known = ((m.configuration | m.arguments).get(name) for m in _enclosing(root, entry))
    return next(filter(None, known), entry.size.value) != entry.size.value


def _told_apart(entry: Candidate, name: str, group: list[Candidate]) -> str:
    """`encoder_layers`, `fc2_size`, or `stage2_layers`."""
    shared = {
        place for other in group if other is not entry for place in _places(other)
    }
    own = [place for place in _places(entry) if place not in shared]
    number = group.index(entry) + 1
    if not own:
        return f"stage{number}_layers" if entry.role == DEPTH else f"{name}_{number}"
    is_plain = name.startswith(("hidden_", "num_", "mid_"))
    return f"{own[0]}_{name.partition('_')[2] if is_plain else name}"
