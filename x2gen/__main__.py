"""The entry point of `x2gen` and `python -m x2gen`."""

import ctypes
import gc
import runpy
import sys

from x2gen.resources import resource


def main() -> None:
    # Importing torch makes a million objects that live to the end. Searching them
    # for garbage again and again would cost more than most conversions.
    gc.set_threshold(200_000)
    try:
        runpy.run_path(str(resource("cli.py")))["main"](prog_name="x2gen")
    finally:
        gc.collect()  # frees the weights, before torch's own exit takes more memory
        # Triton, which torch.export may import, lists at exit all that was not freed.
        gc.unfreeze() if "triton" in sys.modules else gc.freeze()
        if sys.platform == "linux" and hasattr(
            libc := ctypes.CDLL(None), "malloc_trim"
        ):
            libc.malloc_trim(0)  # glibc keeps what was freed below a live object


if __name__ == "__main__":
    main()
