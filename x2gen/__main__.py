"""The entry point of `x2gen` and `python -m x2gen`."""

import runpy

from x2gen.resources import resource


def main() -> None:
    runpy.run_path(str(resource("cli.py")))["main"](prog_name="x2gen")


if __name__ == "__main__":
    main()
