"""The steps that need Paddle or another tool. Each runs in a process of its own, under
the rules of `verify.worker`, and says `raised` when it cannot go on."""

from collections.abc import Callable
from typing import Any

Job = dict[str, Any]
Say = Callable[[dict[str, Any]], None]
