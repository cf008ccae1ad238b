"""End a process that has loaded torch or Paddle, without taking them apart."""

import ctypes
import gc
import sys


def end_quickly() -> None:
    """Python still ends as usual, with its exit handlers and its open files."""
    # Triton, which torch.export may import, lists at exit all that was not freed.
    gc.unfreeze() if "triton" in sys.modules else gc.freeze()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)  # before C++ destructors, which take 0.3 s
