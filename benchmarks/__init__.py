"""Nearkin against other libraries, side by side. `python -m benchmarks` runs the suites."""

import os
from pathlib import Path

# faiss bundles an OpenBLAS that takes a new processor for one of 2007, and would be slow for it.
_FLAGS = Path("/proc/cpuinfo").read_text().split()
if "avx2" in _FLAGS:
    os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX" if "avx512f" in _FLAGS else "Haswell")
