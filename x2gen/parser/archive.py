"""Open a TorchScript file, keeping what `torch.jit.load` throws away."""

from __future__ import annotations

import ast
import importlib.util
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from x2gen.errors import ConversionError
from x2gen.files.archives import zip_file
from x2gen.parser.diagnosis import load_failure, wrong_file

_IS_WINDOWS = sys.platform == "win32"
# What the parser needs of `torch._C`. It has outlived `torch.jit.load`.
_BINDINGS = """CompilationUnit import_ir_module import_ir_module_from_buffer Graph
ParameterDict BufferDict ModuleDict""".split()


@dataclass
class Archive:
    path: Path
    unit: Any  # the torch.CompilationUnit, which holds every called function
    module: Any  # the root torch._C.ScriptModule
    extra_files: dict[str, bytes]

    def enum_members(self, qualified_name: str) -> dict[str, Any]:
        """torch has no call for these, so they are read from the archive's code."""
        *scope, name = qualified_name.split(".")
        with zip_file(self.path) as file:
            root = file.namelist()[0].partition("/")[0]
            code = file.read(f"{root}/code/{'/'.join(scope)}.py").decode()
        body = code.partition(f"class {name}(Enum):\n")[2]
        lines = re.match(r"(?:  .*\n?)*", body)
        pairs = re.findall(r"  (\w+) = (.*)", lines[0] if lines else "")
        return {member: ast.literal_eval(text) for member, text in pairs}


def open_archive(path: Path) -> Archive:
    if problem := wrong_file(path):
        raise ConversionError(f"{path} {problem}")
    if missing := [name for name in _BINDINGS if not hasattr(torch._C, name)]:
        raise ConversionError(
            f"{path} is TorchScript, which torch {torch.__version__} cannot read (it "
            f"has no torch._C.{missing[0]}): run x2gen with torch 2.13 to 2.16"
        )
    try:
        return _load(path)
    except Exception as error:  # the file's own code runs here, and damage is varied
        if "torchvision::" not in str(error) or hasattr(torch.ops.torchvision, "nms"):
            raise ConversionError(f"{path} {load_failure(error)}") from error
    if not _load_torchvision_operators():
        raise _without_torchvision(path)
    return open_archive(path)


def torch_can_open(path: Path) -> bool:
    """Whether torch's own code for archives finds a file by this path."""
    return not _IS_WINDOWS or str(path).isascii()


def _load(path: Path) -> Archive:
    with zip_file(path) as file:
        names = [name.split("/", 2) for name in file.namelist() if name.count("/") > 1]
        extra = {n[2]: file.read("/".join(n)) for n in names if n[1] == "extra"}
    if any(name[2].startswith("__torch__/torchvision/ops/") for name in names):
        _load_torchvision_operators()  # spares most such files a second try
    unit = torch._C.CompilationUnit()
    options: Any = torch.device("cpu"), {}, False
    if torch_can_open(path):  # from bytes, torch takes four times the memory
        module = torch._C.import_ir_module(unit, str(path), *options)
    else:
        module = torch._C.import_ir_module_from_buffer(
            unit, path.read_bytes(), *options
        )
    return Archive(path, unit, module, extra)


def import_torchvision(path: Path) -> None:
    try:
        importlib.import_module("torchvision")
    except (ImportError, RuntimeError):
        raise _without_torchvision(path) from None


def _load_torchvision_operators() -> bool:
    """Reading needs only their schemas, and the package takes seconds to import."""
    spec = importlib.util.find_spec("torchvision")
    for library in Path(spec.origin).parent.glob("_C*") if spec and spec.origin else ():
        with suppress(OSError):
            torch.ops.load_library(library)
    return hasattr(torch.ops.torchvision, "nms")


def _without_torchvision(path: Path) -> ConversionError:
    return ConversionError(
        f"{path} uses torchvision's operators: install the torchvision that "
        f"goes with torch {torch.__version__}"
    )
