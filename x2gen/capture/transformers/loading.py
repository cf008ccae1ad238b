"""Load a model by its name or folder, and find the files that go with it."""

from __future__ import annotations

import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from x2gen.errors import ConversionError


def is_transformers_model(source: Any) -> bool:
    module = sys.modules.get("transformers.modeling_utils")
    return module is not None and isinstance(source, module.PreTrainedModel)


def load_pretrained(name_or_folder: str | Path) -> Any:
    """In float32, which holds half precision exactly and has Paddle's CPU kernels."""
    name = str(name_or_folder)
    try:
        import transformers
    except ImportError:
        raise ConversionError(
            f"{name} needs transformers: pip install 'transformers>=5.27'"
        ) from None
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        architecture = (config.architectures or ["AutoModel"])[0]
        if not hasattr(transformers, architecture):
            raise ValueError(
                f"its class, {architecture}, is not in transformers: load the model "
                "yourself, and pass it to x2gen.convert"
            )
        model, report = getattr(transformers, architecture).from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # the hub's client and each format have their own
        raise ConversionError(f"cannot load {name}: {error}") from None
    if missing := sorted(report["missing_keys"]):
        raise ConversionError(
            f"{name} lacks {len(missing)} weights of {architecture}, such as "
            f"{missing[0]}, which would be random"
        )
    _processor(name, offline=False)  # `companion_files` finds it in the hub's cache
    return model


def companion_files(model: Any) -> dict[str, bytes]:
    """Its configuration, and the tokenizer or processor from where it was loaded."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if model.name_or_path and (found := _processor(model.name_or_path, True)):
            found.save_pretrained(folder)
        model.config.to_json_file(folder / "config.json")
        if model.can_generate():
            model.generation_config.to_json_file(folder / "generation_config.json")
        files = (file for file in folder.rglob("*") if file.is_file())
        return {file.name: file.read_bytes() for file in files}


def _processor(name: str, offline: bool) -> Any:
    from transformers import AutoProcessor

    with suppress(Exception):  # it has none, or one that needs another library
        found = AutoProcessor.from_pretrained(
            name, trust_remote_code=False, local_files_only=offline
        )
        # Without its files, a tokenizer is made up of the special tokens.
        if not hasattr(found, "vocab") or len(found) > len(found.all_special_ids) + 1:
            return found
    return None
