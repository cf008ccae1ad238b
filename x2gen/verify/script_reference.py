"""Run a TorchScript file, with probes in its graphs."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from x2gen.capture.traces import traced_inputs
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Layer
from x2gen.ir.program import Program
from x2gen.ir.source import Source
from x2gen.optimizer.quantisation.weighted import takes_floats
from x2gen.parser.archive import Archive, import_torchvision, open_archive
from x2gen.verify.messages import FILLER, ModelCall
from x2gen.verify.probes import Probes, Site, SiteKind, module_paths
from x2gen.verify.reference import (
    ARGUMENT,
    Outcome,
    Reference,
    Watcher,
    as_arrays,
    on_engine,
)

# Made-up inputs can send a `while` loop on for ever.
_MAX_ITERATIONS = 200_000


class ScriptReference(Reference):
    def __init__(self, path: Path, program: Program, opened: Archive | None) -> None:
        self.opened = opened  # it serves until the first reload
        self.path = path
        super().__init__(program)

    def reload(self, watcher: Watcher | None = None) -> None:
        self.module = None  # so that the weights are never in memory twice
        with on_engine(self.engine):
            archive, self.opened = self.opened or open_archive(self.path), None
        layers = [layer for f in self.program.functions() for layer in f.body.walk()]
        if any(layer.kernel.startswith("torchvision::") for layer in layers):
            import_torchvision(self.path)  # which has their gradients
        kinds = {x.kernel: kind for x in layers if (kind := _kind_of(x))}
        self.watcher = watcher
        self.paths = module_paths(archive.module) if watcher else {}
        self.probes = Probes(archive.unit, kinds, bool(watcher))
        self.sites = self.probes.sites
        self.module = torch.jit._recursive.wrap_cpp_module(archive.module)

    def examples(self, method: str) -> list[Any]:
        return traced_inputs(self.path, method)

    def invoke(self, call: ModelCall, outcome: Outcome) -> Any:
        function = getattr(self.module, call.attribute)
        listener = _Listener(outcome, self.paths, self.watcher)
        with self.probes.calling(listener), torch.jit.optimized_execution(False):
            return function(*call.args.values(), **call.keywords)

    @cached_property
    def unprobed(self) -> Archive:
        return open_archive(self.path)

    def script_code(self, path: str) -> str:
        handle = self.unprobed.module
        for name in path.split(".") if path else ():
            handle = handle.getattr(name)
        return "\n".join(handle._get_method(n).code for n in handle._method_names())

    def function_code(self, name: str) -> str:
        named = (f for f in self.unprobed.unit.get_functions() if f.name == name)
        return next((function.code for function in named), "")


def _kind_of(layer: Layer) -> SiteKind | None:
    if takes_floats(layer) and layer.args[0].type.kind == "tensor":
        return SiteKind.UNROUNDED
    if record_of(layer).has(Tag.UNINITIALISED):
        return SiteKind.UNINITIALISED
    return SiteKind.RANDOM if layer.schema.random else None


class _Listener:
    def __init__(
        self, outcome: Outcome, paths: dict[int, str], watcher: Watcher | None
    ) -> None:
        self.outcome, self.paths, self.watcher = outcome, paths, watcher
        self.iterations = 0
        self.generator = torch.get_rng_state()
        self.calls: list[tuple[str, Source | None]] = [("", None)]

    def __call__(self, site: Site, value: Any) -> None:
        path, caller = self.calls[-1]
        if site.kind in (SiteKind.CALL, SiteKind.VALUE):
            # A line of torch's own code says less than the line that called it.
            is_own = not site.is_library or site.source.is_traced
            source = site.source if is_own else caller
            if site.kind is SiteKind.CALL:
                self.calls.append((self.paths.get(value, path), source))
            elif self.watcher:
                self.watcher(path, source or site.source, value)
        elif site.kind is SiteKind.ARGUMENT and self.watcher:
            self.watcher(path, ARGUMENT, value)
        elif site.kind is SiteKind.RETURN:
            self.calls.pop()
        elif site.kind is SiteKind.UNROUNDED:
            self.outcome.unrounded.append(as_arrays(value).data)
        elif site.kind is SiteKind.UNINITIALISED:
            value.detach().fill_(FILLER)
        elif site.kind is SiteKind.STATE:
            self.outcome.sets_state = True
        elif site.kind is SiteKind.RANDOM:
            before, self.generator = self.generator, torch.get_rng_state()
            if not before.equal(self.generator):
                self.outcome.random.add(site.detail)
        else:
            self.outcome.reached.add(site)
            self.iterations += site.kind is SiteKind.LOOP
            if self.iterations > _MAX_ITERATIONS:
                raise TimeoutError(f"it loops more than {_MAX_ITERATIONS:,} times")
