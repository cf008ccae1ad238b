"""The files of a checkpoint that is a folder, or a set of shards."""

from __future__ import annotations

import json
import re
from pathlib import Path

from x2gen.errors import ConversionError

_INDEX = ".index.json"
_USUAL_NAMES = ("model.safetensors", "pytorch_model.bin")
_SHARD = re.compile(r"-\d+-of-\d+(?=\.)")


def files_of(path: Path) -> list[Path]:
    """One file, or all the shards. `path` may be an index, a shard or their folder."""
    if path.is_dir():
        path = _file_in(path)
    index = path.parent / (_SHARD.sub("", path.name) + _INDEX)
    if _SHARD.search(path.name) and index.is_file():
        path = index
    if not path.name.endswith(_INDEX):
        return [path]
    try:
        names = json.loads(path.read_text(encoding="utf-8"))["weight_map"].values()
        shards = [path.parent / name for name in sorted(set(names))]
    except OSError as error:
        raise ConversionError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        shards = []
    if not shards:
        raise ConversionError(f"{path} is damaged, since it lists no shards")
    return shards


def _file_in(folder: Path) -> Path:
    """In the order in which transformers looks."""
    for name in (name + end for name in _USUAL_NAMES for end in ("", _INDEX)):
        if (folder / name).is_file():
            return folder / name
    raise ConversionError(
        f"cannot read {folder}: it has no {' or '.join(_USUAL_NAMES)}, and no index of "
        "their shards. Name the file"
    )
