"""The entry point of `x2gen` and `python -m x2gen`."""

import gc
import runpy
import sys

from x2gen.ending import end_quickly
from x2gen.resources import resource


def main() -> None:
    # Importing torch makes a million objects that live to the end. Searching them
    # for garbage again and again would cost more than most conversions.
    gc.set_threshold(1_000_000)
    sys.setswitchinterval(0.001)  # threads that hash and write need the lock briefly
    try:
        runpy.run_path(str(resource("cli.py")))["main"](prog_name="x2gen")
    finally:
        end_quickly()


if __name__ == "__main__":
    main()
