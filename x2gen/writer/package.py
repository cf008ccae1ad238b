"""Write every file of a package into an empty folder."""

from __future__ import annotations

import ast
import hashlib
import re
import shlex
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from x2gen.emitters.expression import name
from x2gen.emitters.members import Members
from x2gen.ir.program import Module, Program
from x2gen.predictor_passes import UNSOUND_PASSES
from x2gen.resources import resource
from x2gen.source.definitions import ClassSource, ModelSource
from x2gen.trimming.selection import helpers_for
from x2gen.writer.formatting import formatted
from x2gen.writer.manifest import WEIGHTS, write_manifest
from x2gen.writer.rendering import python_module, render
from x2gen.writer.weights_file import WeightsFile

OLDEST_PADDLE = (3, 2)


def write_package(
    folder: Path,
    program: Program,
    members: Members,
    source: ModelSource,
    source_hash: Future[str | None],
    weights: WeightsFile,
) -> None:
    layout = weights.start(members)
    files = _files(program, members, source)
    hashes = {WEIGHTS: weights.hash.result()}
    for file, data in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_bytes(data)
        hashes[file] = hashlib.sha256(data).hexdigest()
    write_manifest(folder, source_hash.result(), hashes, layout, members, program)


def _files(program: Program, members: Members, source: ModelSource) -> dict[str, bytes]:
    texts = _code(program, members, source)
    texts["__init__.py"] = _loader(source, members)
    texts["_weights.py"] = (resource("templates") / "_weights.py").read_text("utf-8")
    if program.generation:
        text = render("generation.py", **vars(program.generation))
        texts["generation.py"] = formatted(text)
    texts["README.md"] = render(
        "README.md",
        root=source.root,
        entries=source.entries,
        specs=list(map(shlex.quote, _input_specs(program))),
        notes=program.notes,
        warnings=[" ".join(text.split()) for text in program.unconverted.values()],
        training=bool(program.root.training),
        oldest_paddle=OLDEST_PADDLE,
        unsound_passes=UNSOUND_PASSES,
        has_helpers="_ops.py" in texts,
        extra=program.extra_files,
        generation=program.generation,
    )
    return {file: text.encode() for file, text in texts.items()} | _extra_files(program)


def _input_specs(program: Program) -> list[str]:
    """For `forward`, with a word in capitals for what the source does not tell.

    None are needed if it tells which sizes are free. A trace's are there to be edited.
    """
    forward = program.root.methods.get("forward")
    specs = list(program.inputs.get("forward", ()))
    known = {re.split("[.=]", spec)[0] for spec in specs}
    for index, param in enumerate(forward.params if forward else ()):
        if (
            forward
            and index
            and index not in forward.defaults
            and param.name not in known
        ):
            specs.append(
                f"{param.name}={'SHAPE' if param.type.holds_tensors else 'VALUE'}"
            )
    if (
        program.generation
        or specs == program.inputs.get("forward")
        and "?" in str(specs)
    ):
        return []
    return [" ".join(spec.replace("`", "'").split()) for spec in specs]


def _code(program: Program, members: Members, source: ModelSource) -> dict[str, str]:
    body = render("model.py", source=source)
    has_classes = any(
        isinstance(d, ClassSource) and not d.base for d in source.definitions
    )
    title = f"{source.root}, converted from PyTorch by x2gen."
    texts = {"model.py": formatted(python_module(title, body, has_classes))}
    aliases = "ops", source.aliases.get("ops", "ops")
    if helpers := helpers_for(body, aliases, program, members):
        title = "Helpers where Paddle and PyTorch differ, cut to the cases that this model has."
        texts["_ops.py"] = _spaced(
            python_module(title, "\n\n\n".join(h.text for h in helpers))
        )
    return texts


def _spaced(text: str) -> str:
    """The helpers are formatted already, but an import before a constant needs one gap."""
    return re.sub(
        r"^(.*import .*)\n\n\n(?!(?:#.*\n)*(?:def |class |@))",
        r"\1\n\n",
        text,
        count=1,
        flags=re.M,
    )


def _loader(source: ModelSource, members: Members) -> str:
    text = render(
        "__init__.py",
        root=source.root,
        oldest_paddle=OLDEST_PADDLE,
        modes=list(_mode_calls(members, members.root, None)),
    )
    return formatted(text)


def _mode_calls(
    members: Members, module: Module, outer: bool | None
) -> Iterator[ast.expr]:
    """`train()` or `eval()` on each layer whose mode is not its parent's."""
    mode = bool(outer) if module.training is None else module.training
    if mode != outer:
        layer = members.access(name("model"), members.root, module.path)
        yield (layer.train() if mode else layer.eval()).node
    for child in module.children.values():
        yield from _mode_calls(members, child, mode)


def _extra_files(program: Program) -> dict[str, bytes]:
    """Under names that stay in the folder, and differ even where case is ignored."""
    files: dict[str, bytes] = {}
    taken: set[str] = set()
    for given, data in sorted(program.extra_files.items()):
        safe = re.sub(r"[^\w.-]", "_", given)[-60:].lstrip(".") or "file"
        while safe.lower() in taken:
            safe = f"_{safe}"
        taken.add(safe.lower())
        files[f"extra/{safe}"] = data
    return files
