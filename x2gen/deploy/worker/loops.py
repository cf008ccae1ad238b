"""Keep Paddle 3.3 from crashing, now and then, while it builds a static loop."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import paddle


def safe_loops() -> AbstractContextManager[Any]:
    """Within it, `Block.args` gives copies instead of pointers into the block.

    A variable that a loop's body defines moves the block's arguments. `while_loop`
    still holds a pointer to the old ones, and pybind hands that object out again for
    whichever result of the loop comes to lie at the same address.
    """
    pointers = paddle.pir.Block.args
    return mock.patch.object(
        paddle.pir.Block, "args", lambda block: [v._clone() for v in pointers(block)]
    )
