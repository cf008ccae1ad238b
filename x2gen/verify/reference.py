"""The PyTorch side: run the file, and note what each call does."""

from __future__ import annotations

import re
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named, record_of
from x2gen.harness.spec import TensorSpec
from x2gen.harness.values import Array, mapped, placed_leaves
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer
from x2gen.ir.program import Program
from x2gen.ir.source import NOWHERE, Source
from x2gen.optimizer.quantisation.weighted import takes_floats
from x2gen.parser.archive import Archive, open_archive
from x2gen.verify.input_files import traced_inputs
from x2gen.verify.messages import FILLER, Autograd, Call, Gradients
from x2gen.verify.precision import Precisions
from x2gen.verify.probes import Kind, Probes, Site, module_paths

# Takes each tensor or list of them that is computed: module path, source, value.
Watcher = Callable[[str, Source, Any], None]
# Stands for the source where the value is an argument of a module.
ARGUMENT = Source("")
# Made-up inputs can send a `while` loop on for ever.
_MAX_ITERATIONS = 200_000


class Rejected(Exception):
    """PyTorch fails on a call. The message is its cause."""


@dataclass
class Outcome:
    """`result` and `args_after` hold Arrays."""

    call: Call
    result: Any = None
    args_after: Any = None
    seconds: float = 0.0
    reached: set[Site] = field(default_factory=set)
    random: set[str] = field(default_factory=set)  # the operators that drew numbers
    sets_state: bool = False
    unrounded: list[Any] = field(default_factory=list)  # see worker/ties.py
    gradients: Gradients = field(default_factory=dict)


def open_reference(path: Path, program: Program) -> Reference:
    with zipfile.ZipFile(path) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
    kind = ScriptReference if "constants.pkl" in names else ExportedReference
    return kind(path, program)


class Reference:
    module: Any
    watcher: Watcher | None

    def __init__(self, path: Path, program: Program) -> None:
        self.path, self.program = path, program
        self.sites: list[Site] = []
        self.engine: str | None = None  # for quantised operators, from the next reload
        self.precisions: Precisions | None = None  # if they are to be followed
        self.reload()

    def reload(self, watcher: Watcher | None = None) -> None:
        """Start again from the state in the file."""
        raise NotImplementedError

    def examples(self, method: str) -> list[Any]:
        """The arguments that the file remembers, with a TensorSpec for each tensor."""
        raise NotImplementedError

    def invoke(self, call: Call, outcome: Outcome) -> Any:
        raise NotImplementedError

    def script_code(self, path: str) -> str:
        """What the file holds as the code of the module at `path`."""
        raise NotImplementedError

    def function_code(self, name: str) -> str:
        return ""

    def run(self, call: Call) -> Outcome:
        """Raises Rejected."""
        outcome, start = Outcome(call), time.monotonic()
        is_tracked = call.autograd is Autograd.FROM_INPUTS
        leaves = call.mapped(_tracked) if is_tracked else call
        grad_mode = (
            torch.no_grad if call.autograd is Autograd.OFF else torch.enable_grad
        )
        try:
            with grad_mode(), _seeded(), _on_engine(self.engine):
                copy, before = leaves.mapped(_cloned), torch.get_rng_state()
                if self.watcher:
                    self.watcher("", NOWHERE, [copy.args, copy.keywords])
                with self.precisions or nullcontext():
                    result = self.invoke(copy, outcome)
                    gradients = self.backward(result, leaves) if call.mixture else {}
                outcome.result = as_arrays(result, self.precisions)
                outcome.gradients = as_arrays(gradients, self.precisions)
                if not outcome.random and not before.equal(torch.get_rng_state()):
                    outcome.random.add("an operator")
        except Exception as error:  # the model's own code raises what it likes
            if outcome.sets_state:
                self.reload()
            raise Rejected(_cause(error)) from error
        outcome.args_after = as_arrays(copy.args | copy.keywords, self.precisions)
        outcome.seconds = time.monotonic() - start
        return outcome

    def backward(self, result: Any, call: Call) -> dict[tuple[bool, str], Any]:
        """A source that it does not reach has zeros. Empty if it reaches none."""
        terms = []
        for place, tensor in placed_leaves(result, ""):
            if call.mixture and place in call.mixture and tensor.requires_grad:
                real = (
                    torch.view_as_real(tensor.resolve_conj())
                    if tensor.is_complex()
                    else tensor
                )
                weights = torch.from_numpy(call.mixture[place].data)
                terms.append((real.float() * weights).sum())
        if not terms:
            return {}
        torch.stack(terms).sum().backward()
        sources = {
            (True, p): x for p, x in call.leaves() if getattr(x, "requires_grad", False)
        }
        sources |= {(False, key): p for key, p in self.module.named_parameters()}
        return {
            k: torch.zeros_like(x) if x.grad is None else x.grad
            for k, x in sources.items()
        }

    def run_shaken(self, calls: list[Call], steps: int = 2) -> list[Outcome]:
        """With every weight and input off by about so many steps of rounding."""

        def shake(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                noise = torch.randn(value.shape) * steps * torch.finfo(value.dtype).eps
                return value + (value * noise).to(value.dtype)
            return value

        self.reload()
        with torch.no_grad(), _seeded():
            for parameter in self.module.parameters():
                parameter.copy_(shake(parameter))
            shaken = [call.mapped(shake) for call in calls]
        return list(map(self.run, shaken))


class ScriptReference(Reference):
    def reload(self, watcher: Watcher | None = None) -> None:
        self.module = None  # so that the weights are never in memory twice
        with _on_engine(self.engine):
            archive = open_archive(self.path)
        layers = (layer for f in self.program.functions() for layer in f.body.walk())
        kinds = {x.kernel: kind for x in layers if (kind := _kind_of(x))}
        self.watcher = watcher
        self.paths = module_paths(archive.module) if watcher else {}
        self.probes = Probes(archive.unit, kinds, bool(watcher))
        self.sites = self.probes.sites
        self.module = torch.jit._recursive.wrap_cpp_module(archive.module)

    def examples(self, method: str) -> list[Any]:
        return traced_inputs(self.path, method)

    def invoke(self, call: Call, outcome: Outcome) -> Any:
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


def _kind_of(layer: Layer) -> Kind | None:
    if takes_floats(layer) and layer.args[0].type.kind == "tensor":
        return Kind.UNROUNDED
    if record_of(layer).has(Tag.UNINITIALISED):
        return Kind.UNINITIALISED
    return Kind.RANDOM if layer.schema.random else None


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
        if site.kind in (Kind.CALL, Kind.VALUE):
            # A line of torch's own code says less than the line that called it.
            is_own = not site.is_library or site.source.is_traced
            source = site.source if is_own else caller
            if site.kind is Kind.CALL:
                self.calls.append((self.paths.get(value, path), source))
            elif self.watcher:
                self.watcher(path, source or site.source, value)
        elif site.kind is Kind.ARGUMENT and self.watcher:
            self.watcher(path, ARGUMENT, value)
        elif site.kind is Kind.RETURN:
            self.calls.pop()
        elif site.kind is Kind.UNROUNDED:
            self.outcome.unrounded.append(as_arrays(value).data)
        elif site.kind is Kind.UNINITIALISED:
            value.detach().fill_(FILLER)
        elif site.kind is Kind.STATE:
            self.outcome.sets_state = True
        elif site.kind is Kind.RANDOM:
            before, self.generator = self.generator, torch.get_rng_state()
            if not before.equal(self.generator):
                self.outcome.random.add(site.detail)
        else:
            self.outcome.reached.add(site)
            self.iterations += site.kind is Kind.LOOP
            if self.iterations > _MAX_ITERATIONS:
                raise TimeoutError(f"it loops more than {_MAX_ITERATIONS:,} times")


class ExportedReference(Reference):
    def reload(self, watcher: Watcher | None = None) -> None:
        from x2gen.parser.exported.loading import load_exported

        self.exported = load_exported(self.path)
        self.module, self.watcher = self.exported.module(), watcher
        for part in self.module.modules():
            if isinstance(part, torch.fx.GraphModule):
                _fill_uninitialised(part)

    def examples(self, method: str) -> list[Any]:
        from x2gen.parser.exported.structures import as_plain

        def example(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return TensorSpec(
                    tuple(map(example, value.shape)), dtypes.name_of(value.dtype)
                )
            return value.node.hint if isinstance(value, torch.SymInt) else value

        # The graph has them even if the file was saved without its example inputs.
        nodes = self.module.graph.find_nodes(op="placeholder")
        leaves = (example(node.meta.get("val")) for node in nodes)
        args, keywords = as_plain(self.exported.call_spec.in_spec, leaves)
        return [*args, *keywords.values()]

    def invoke(self, call: Call, outcome: Outcome) -> Any:
        from x2gen.parser.exported.structures import as_plain, leaves_of

        # The module wants each argument passed as it was when it was exported.
        takes, gives = self.exported.call_spec
        given = [*call.args.values()], call.keywords
        args, keywords = takes.unflatten(list(leaves_of(takes, given)))
        if self.watcher:
            result = _Watching(self.module, self.watcher).run(*args, *keywords.values())
        else:
            result = self.module(*args, **keywords)
        return as_plain(gives, leaves_of(gives, result))

    def script_code(self, path: str) -> str:
        return "" if path else self.exported.module().code.strip()


def _fill_uninitialised(module: Any) -> None:
    def filling(make: Any) -> Any:
        return lambda *args, **options: make(*args, **options).fill_(FILLER)

    for node in module.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if schema and record_named(schema.name).has(Tag.UNINITIALISED):
            node.target = filling(node.target)
    module.recompile()


class _Watching(torch.fx.Interpreter):
    def __init__(self, module: Any, watcher: Watcher) -> None:
        super().__init__(module)
        self.watcher = watcher

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        if node.op == "call_function":
            modules = list(node.meta.get("nn_module_stack", {}).values())
            frames = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
            stack = "".join(f"{file}({line}): \n" for file, line in reversed(frames))
            self.watcher(modules[-1][0] if modules else "", Source(stack), value)
        return value


def as_arrays(value: Any, precisions: Precisions | None = None) -> Any:
    def leaf(item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            return str(item) if isinstance(item, torch.device) else item
        precision = precisions.of(item) if precisions else "float32"
        item = item.dequantize() if item.is_quantized else item.to_dense()
        data = item.float() if item.dtype == torch.bfloat16 else item
        return Array(
            data.numpy(force=True).copy(), dtypes.name_of(item.dtype), precision
        )

    return mapped(value, leaf)


def _tracked(value: Any) -> Any:
    is_tensor = isinstance(value, torch.Tensor)
    if is_tensor and (value.is_floating_point() or value.is_complex()):
        return value.detach().requires_grad_()
    return value


def _cloned(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


@contextmanager
def _seeded() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


@contextmanager
def _on_engine(engine: str | None) -> Iterator[None]:
    before = torch.backends.quantized.engine
    torch.backends.quantized.engine = engine or before
    try:
        yield
    finally:
        torch.backends.quantized.engine = before


def _cause(error: Exception) -> str:
    """TorchScript puts the cause after its tracebacks, and Python's before them."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if re.match(r"[\w.]*(Error|Exception): ", line)]
    cause = (causes or lines or [type(error).__name__])[0]
    return cause.removeprefix("builtins.")[:300]
