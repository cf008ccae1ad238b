"""Work out which table of a checkpoint is the model's, and how its keys are spelled."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import torch

from x2gen.checkpoints.reading import Table
from x2gen.errors import ConversionError

# They decide between tables that fit equally, such as a model and its moving average.
_USUAL_PLACES = {"state_dict", "model", "model_state_dict", "module", "net"}


@dataclass
class Match:
    """The table's keys start with `removed` where the package's start with `added`."""

    table: Table
    removed: str
    added: str

    def key(self, theirs: str) -> str | None:
        if not theirs.startswith(self.removed):
            return None
        return self.added + theirs.removeprefix(self.removed)

    def renamed(self, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        pairs = ((self.key(key), tensor) for key, tensor in tensors.items())
        return {key: tensor for key, tensor in pairs if key is not None}

    def count(self, keys: Collection[str]) -> int:
        return sum(self.key(theirs) in keys for theirs in self.table.tensors)

    def __str__(self) -> str:
        parts = [
            self.table.place and f"from {_spelled(self.table.place)}",
            self.removed and f"without the prefix {self.removed!r}",
            self.added and f"with the prefix {self.added!r}",
        ]
        return ", ".join(part for part in parts if part)


def best_match(tables: list[Table], keys: Collection[str]) -> Match:
    """`keys` are those of the model that the package was converted from."""
    ours = _prefixes(keys)
    matches = [
        max(
            (Match(t, *pair) for pair in itertools.product(_prefixes(t.tensors), ours)),
            key=lambda m: (m.count(keys), -len(m.removed + m.added)),
        )
        for t in tables
    ]

    def fit(match: Match) -> tuple[int, bool]:
        return match.count(keys), _USUAL_PLACES.issuperset(match.table.place)

    best = max(matches, key=fit)
    rivals = [_spelled(m.table.place) for m in matches if fit(m) == fit(best)]
    if rivals[1:] and best.count(keys):
        raise ConversionError(
            f"the checkpoint holds several sets of weights that fit ({', '.join(rivals)})"
            ": save the one that you want by itself"
        )
    return best


def _prefixes(keys: Collection[str]) -> list[str]:
    """Those of most keys, so that a stray key is reported alone."""
    counts = Counter(
        key[: end + 1] for key in keys for end, char in enumerate(key) if char == "."
    )
    return ["", *(prefix for prefix, count in counts.items() if 2 * count > len(keys))]


def _spelled(place: tuple[str, ...]) -> str:
    return "".join(f"[{key!r}]" for key in place) or "the top level"
