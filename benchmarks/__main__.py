"""`python -m benchmarks [SUITE ...] [--only TEXT]` prints Markdown tables."""

import argparse
import importlib
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.real_data import MissingData
from nearkin.kernels.warmup import warm_up

SUITES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("*.py")
    if "\ndef run(bench" in path.read_text()
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", help="only workloads whose name has this text")
    options = parser.parse_args()
    warm_up()
    with Bench(options.only) as bench:
        for suite in options.suites or SUITES:
            try:
                importlib.import_module(f"benchmarks.{suite}").run(bench)
            except MissingData as error:
                print(f"\nThe rest of {suite} is skipped: {error}")
