"""Where a layer came from in the user's source."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

_SCRIPTED = re.compile(r'^ *File "(.*)", line (\d+)')
_TRACED = re.compile(r"^(.*)\((\d+)\): ", re.MULTILINE)
_CALLED = re.compile(r"^(.*)\((\d+)\): (.*)", re.MULTILINE)
_MARKED = re.compile(r"^(.*)\n( *)~+(?: <--- HERE)?$", re.MULTILINE)
_TORCH_NN = re.compile(r' *File ".*[/\\]torch[/\\]nn[/\\]')


class Rebound(str):
    """A value's name in the source, where a second variable goes on to hold it."""

    later = ""  # `residual`, after `residual = x` and `x = norm(x)`


@dataclass(frozen=True)
class Binding:
    """How one run of a function knows a value."""

    name: str = ""
    place: tuple[int, ...] = ()  # among its parameters if it is given, else its results
    is_given: bool = False

    def then(self, name: str) -> Binding:
        """After the value was seen in the variable `name`, and no longer in its own."""
        if not name or name == self.name or isinstance(self.name, Rebound):
            return self
        if not self.name:
            return replace(self, name=name)
        rebound = Rebound(self.name)
        rebound.later = name
        return replace(self, name=rebound)


@dataclass(frozen=True)
class Inlined:
    """One run of a function that is no module's `forward`, and so left no call."""

    name: str
    file: str
    run: object  # tells it from the function's other runs
    bindings: dict[object, Binding] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Source:
    """Holds torch's own text, which is parsed only if someone asks."""

    raw: str = ""
    inlined: tuple[Inlined, ...] = field(default=(), compare=False)
    own_line: str = field(default="", compare=False)  # where `raw` lacks its text
    # The variables on that line that hold a fixed size of some tensor.
    own_sizes: tuple[tuple[str, int], ...] = field(default=(), compare=False)

    @property
    def functions(self) -> tuple[Inlined, ...]:
        """Those that the layer ran in, below its `forward`. The outermost is first."""
        if self.inlined or not self.is_traced:
            return self.inlined
        inner, found, _ = self.raw.partition("): forward\n")
        frames = _CALLED.findall(f"{inner}): forward")[::-1] if found else []
        return tuple(
            Inlined(name, file, tuple(frames[:depth]))
            for depth, (file, _, name) in enumerate(frames)
            if depth
        )

    @property
    def frames(self) -> list[tuple[str, str]]:
        """In a trace, the file and line of each function that it ran in, outermost first."""
        return _TRACED.findall(self._original)[::-1]

    @property
    def is_traced(self) -> bool:
        return bool(_TRACED.match(self.raw))

    @property
    def is_built_in(self) -> bool:
        return self.raw.startswith('  File "<string>", line')

    @property
    def is_in_torch_nn(self) -> bool:
        """Freezing inlines torch's own code, and only its place then tells it apart."""
        return bool(_TORCH_NN.match(self.raw))

    @property
    def text(self) -> str:
        """The source line, where the file kept it."""
        found = _MARKED.search(self._original)
        return found[1].strip() if found else ""

    @property
    def marked(self) -> str:
        """The source line from the layer's own column onwards."""
        found = _MARKED.search(self._original)
        return found[1][len(found[2]) :] if found else ""

    @property
    def excerpt(self) -> str:
        """The lines around the layer's own, where the file kept them."""
        return "" if self.is_traced else self._original.partition("\n")[2]

    @property
    def lines(self) -> list[str]:
        """Each source line that the layer covers, where the file kept them."""
        return [line for line, _ in _MARKED.findall(self._original)]

    @property
    def _original(self) -> str:
        return self.raw.partition("Serialized   File")[0]

    def __str__(self) -> str:
        frames = _SCRIPTED.findall(self.raw) or _TRACED.findall(self.raw)
        if not frames:
            return ""
        own = (frame for frame in frames if not is_inside_torch(frame[0]))
        file, line = next(own, frames[0])
        name = re.split(r"[/\\]", file)[-1]
        return f"{name}:{line}"


def is_inside_torch(file: str) -> bool:
    return bool(re.search(r"[/\\]torch[/\\]", file))


NOWHERE = Source()
