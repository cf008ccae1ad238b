"""Build the module that a command's MODEL names, and give it a checkpoint's weights."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import operator
import os
import random
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from x2gen.capture.examples import Live, live
from x2gen.capture.transformers.loading import is_transformers_model, load_pretrained
from x2gen.errors import ConversionError, UsageError
from x2gen.ir.source import is_inside_torch
from x2gen.parser.borrowing import keeping_random_state

_HUB = "hf:"
_CODE = re.compile(r"(.+?\.py|\w+(?:\.\w+)*):(?![\\/])(.*)", re.DOTALL)
_FORM = "NAME, or NAME(...) with literal arguments, as in 'net.py:Net(width=64)'"


@dataclass(frozen=True)
class Pretrained:
    """A transformers model's name or folder."""

    name: str

    @contextmanager
    def built(self) -> Iterator[Any]:
        yield load_pretrained(self.name)


@dataclass(frozen=True)
class Recipe:
    """`FILE.py:NAME` or `package.module:NAME`."""

    place: str
    name: str
    call: tuple[list[Any], dict[Any, Any]] | None

    @property
    def file(self) -> Path | None:
        return Path(self.place) if self.place.endswith(".py") else None

    @contextmanager
    def built(self) -> Iterator[Any]:
        """Its neighbours stay importable in the block, since `forward` may want one."""
        with (
            mock.patch.object(sys, "path", [str(Path.cwd()), *sys.path]),
            mock.patch.object(sys, "argv", [self.place]),  # a script may parse them
        ):
            with seeded(), _running(f"importing {self.place}"):
                holder = self._imported()
            with seeded():
                made = self._made(holder)
            yield made.eval()

    def _imported(self) -> Any:
        if self.file:
            return _import_file(self.file)
        return importlib.import_module(self.place)

    def _made(self, holder: Any) -> torch.nn.Module:
        try:
            found = operator.attrgetter(self.name)(holder)
        except AttributeError:
            raise UsageError(
                f"{self.place} has no {self.name}{_suggestion(holder)}"
            ) from None
        is_module = isinstance(found, torch.nn.Module)
        if is_module and self.call not in (None, ([], {})):
            raise UsageError(f"{self.name} is built already, and takes no arguments")
        if callable(found) and not is_module:
            args, keywords = self.call or ([], {})
            with _running(f"calling {self.name}"):
                found = found(*args, **keywords)
        if not isinstance(found, torch.nn.Module):
            kind = type(found).__name__
            raise UsageError(f"{self.name} gives a {kind}, and no torch.nn.Module")
        return found


def as_live(module: Any, example_inputs: Any = None, methods: Any = None) -> Live:
    """A transformers model needs no example."""
    if not is_transformers_model(module):
        return live(module, example_inputs, methods)
    from x2gen.capture.transformers.models import live_transformer

    return live_transformer(module, example_inputs, methods)


def source_named(model: str) -> Path | Pretrained | Recipe:
    """A path that exists is never read as anything else."""
    path = Path(model)
    with suppress(OSError):  # too long for a path, or with a character that none has
        if (path / "config.json").is_file():
            return Pretrained(model)
        if path.exists() and path.suffix != ".py":
            return path
    if model.startswith(_HUB):
        return Pretrained(model.removeprefix(_HUB))
    if found := _CODE.fullmatch(model):
        return _recipe(found[1], found[2].strip())
    if path.suffix == ".py":
        raise UsageError(f"name the model in that file, as in '{model}:Net(width=64)'")
    if not path.suffix.startswith((".pt", ".jit")) and not os.path.exists(path):
        raise ConversionError(
            f"{model} does not exist: check the path. A model on the hub is written "
            "hf:OWNER/NAME, and one in a module package.module:NAME"
        )
    return path


def _recipe(place: str, text: str) -> Recipe:
    try:
        tree: Any = ast.parse(text, mode="eval").body
        call = None
        if isinstance(tree, ast.Call):
            args = list(map(ast.literal_eval, tree.args))
            call = args, {k.arg: ast.literal_eval(k.value) for k in tree.keywords}
            tree = tree.func
        name = ast.unparse(tree)
        if all(map(str.isidentifier, name.split("."))):
            return Recipe(place, name, call)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        pass
    raise UsageError(
        f"cannot read {text!r}: write {_FORM}. Strings need quotes, and for any other "
        "argument, name a function of yours that builds the model"
    )


def _import_file(file: Path) -> Any:
    """As a script is, or as part of its package if it has relative imports."""
    if not file.is_file():
        raise ConversionError(f"{file} does not exist: check the path")
    file = file.resolve()
    tree = ast.parse(file.read_bytes(), file)
    levels = (n.level for n in ast.walk(tree) if isinstance(n, ast.ImportFrom))
    depth = level = max(levels, default=0)
    while (file.parents[depth] / "__init__.py").is_file():
        depth += 1
    root, beside = str(file.parents[depth]), str(file.parent)
    sys.path[:] = [root, *sys.path, beside] if level else [beside, root, *sys.path]
    if level:
        parts = file.with_suffix("").parts[-depth - 1 :]
        module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
        if Path(module.__file__ or "").resolve() != file:
            raise ConversionError(f"another package named {parts[0]} hides {file}")
        return module
    name = file.stem
    while name in sys.modules:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _suggestion(holder: Any) -> str:
    def is_model(value: Any) -> bool:
        kind = value if isinstance(value, type) else type(value)
        is_own = kind is not value or not kind.__module__.startswith("torch.")
        return is_own and issubclass(kind, torch.nn.Module)

    names = [name for name, value in vars(holder).items() if is_model(value)]
    return f": it has {', '.join(names[:10])}" if names else ""


@contextmanager
def seeded() -> Iterator[None]:
    """So that the same command gives the same initial weights."""
    with keeping_random_state():
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(0)
        yield


@contextmanager
def _running(work: str) -> Iterator[None]:
    """The user's own code, which may raise anything."""
    try:
        yield
    except ConversionError:
        raise
    except (Exception, SystemExit) as error:
        places = [
            f" at {frame.filename}:{frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if not re.search(r"importlib|contextlib|[/\\]ast\.py", frame.filename)
            if frame.filename != __file__ and not is_inside_torch(frame.filename)
        ]
        cause = f"{type(error).__name__}: {error}"
        raise ConversionError(
            f"{work} failed{''.join(places[-1:])}: {cause}"
        ) from error
