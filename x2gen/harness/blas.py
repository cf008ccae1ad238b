"""Paddle's MKL takes an AMD processor for an old one, and multiplies at half speed."""

from __future__ import annotations

import re
from pathlib import Path

_PROCESSORS = Path("/proc/cpuinfo")
_AVX2 = {"MKL_DEBUG_CPU_TYPE": "5"}


def blas_environment() -> dict[str, str]:
    described = _PROCESSORS.read_text() if _PROCESSORS.exists() else ""
    return _AVX2 if re.search(r"(?s)AuthenticAMD.*?\bavx2\b", described) else {}
