"""Find the files that a wheel keeps in the package and a checkout at its root."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def resource(name: str) -> Path:
    packaged = PACKAGE / name
    return packaged if packaged.exists() else PACKAGE.parent / name
