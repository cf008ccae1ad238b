"""Open a TorchScript file, keeping what `torch.jit.load` throws away."""

from __future__ import annotations

import ast
import importlib
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from x2gen.errors import ConversionError

_UNKNOWN_OPERATOR = re.compile(r"Unknown builtin op: ([\w:]+)")


@dataclass
class Archive:
    path: Path
    unit: Any  # the torch.CompilationUnit, which holds every called function
    module: Any  # the root torch._C.ScriptModule

    def extra_files(self) -> dict[str, bytes]:
        with zipfile.ZipFile(self.path) as file:
            names = [name.split("/", 2) for name in file.namelist()]
            return {
                name[2]: file.read("/".join(name))
                for name in names
                if len(name) == 3 and name[1] == "extra"
            }

    def enum_members(self, qualified_name: str) -> dict[str, Any]:
        """torch has no call for these, so they are read from the archive's code."""
        *scope, name = qualified_name.split(".")
        with zipfile.ZipFile(self.path) as file:
            root = file.namelist()[0].partition("/")[0]
            code = file.read(f"{root}/code/{'/'.join(scope)}.py").decode()
        body = code.partition(f"class {name}(Enum):\n")[2]
        lines = re.match(r"(?:  .*\n?)*", body)
        pairs = re.findall(r"  (\w+) = (.*)", lines[0] if lines else "")
        return {member: ast.literal_eval(text) for member, text in pairs}


def open_archive(path: Path) -> Archive:
    if not path.is_file():
        raise ConversionError(f"{path}: no such file")
    try:
        return _load(path)
    except RuntimeError as error:
        unknown = _UNKNOWN_OPERATOR.search(str(error))
        if unknown and unknown[1].startswith("torchvision::"):
            _import_torchvision(path)
            return _load(path)
        if unknown:
            raise ConversionError(
                f"{path} needs the custom operator {unknown[1]}, which is not loaded"
            ) from None
        raise ConversionError(f"{path} is not a TorchScript file") from None


def _load(path: Path) -> Archive:
    unit = torch._C.CompilationUnit()
    # A path, because torch takes four times the memory to read a file object.
    module = torch._C.import_ir_module(unit, str(path), torch.device("cpu"), {}, False)
    return Archive(path, unit, module)


def _import_torchvision(path: Path) -> None:
    try:
        importlib.import_module("torchvision")
    except ImportError:
        raise ConversionError(
            f"{path} uses torchvision's operators: install torchvision"
        ) from None
