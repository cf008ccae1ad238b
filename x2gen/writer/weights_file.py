"""Write a package's weights on another thread, since that needs little of Python."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from x2gen.emitters.members import Members
from x2gen.writer.weights import Layout, lay_out, write_safetensors


class WeightsFile(ExitStack):
    """It may start while the last passes run, since those seldom change a weight."""

    hash: Future[str]

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.outdated = path, Event()
        self.contents: object = None
        self.thread = self.enter_context(ThreadPoolExecutor(1))
        self.callback(lambda: self.outdated.set())

    def start(self, members: Members) -> Layout:
        """Or go on, if it is writing just these."""
        layout = lay_out(members)
        places = layout.placements.values()
        contents = [(p.weight, p.paddle_keys, p.transform) for p in places]
        if contents != self.contents:
            self.outdated.set()
            self.contents, self.outdated = contents, Event()
            args = self.path, layout.stored, layout.transposed, self.outdated
            self.hash = self.thread.submit(write_safetensors, *args)
        return layout
