"""Gets every kernel ready before the first request needs it.

Numba's compiler uses one core and holds the GIL. So child processes fill an empty cache side by
side, each running this module, and the service only loads what they made.
"""

import fcntl
import hashlib
import importlib
import logging
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

from nearkin.kernels.jit import KERNELS, Kernel, cache_folder
from nearkin.settings import usable_cores, usable_memory

_PACKAGE = Path(__file__).parents[1]
_COMPILER_MEMORY = 400 * 2**20
_KEPT_UNUSED = 30 * 86400  # seconds for which the cache of another version is kept

log = logging.getLogger("nearkin")
_status = "Starting."


def status() -> str:
    """Says in a sentence what the warm-up is doing."""
    return _status


def warm_up() -> None:
    """Loads every kernel, after compiling those that the cache lacks."""
    start = time.monotonic()
    kernels, folder = _all_kernels(), cache_folder()
    try:
        _load(kernels, folder)
    except (pickle.UnpicklingError, EOFError):  # Numba does not sync, so a power cut can do this
        _set_status("The kernel cache is damaged, and is made anew.")
        shutil.rmtree(folder, ignore_errors=True)
        _load(kernels, folder)
    with suppress(OSError):
        _prune_others(folder)
    _set_status(f"Ready after {time.monotonic() - start:.1f} s of warm-up.")


def _load(kernels: list[Kernel[..., Any]], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    filled = folder / f"filled-{_fingerprint(kernels)}"
    if not filled.exists():
        _set_status(
            f"Compiling {len(kernels)} kernels for this processor. Only a first start does this."
        )
        with (folder / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # other workers and replicas wait for the result
            if not filled.exists():
                _compile_in_children(kernels)
                _compile_here(kernels)  # Ctrl-C may have ended the children early
                filled.touch()
                return
    _compile_here(kernels)


def _compile_here(kernels: list[Kernel[..., Any]]) -> None:
    """Loads each kernel that is in the cache, and compiles any other."""
    _set_status(f"Loading {len(kernels)} kernels.")
    for kernel in kernels:
        kernel.compile()


def _set_status(sentence: str) -> None:
    global _status
    _status = sentence
    log.info(sentence)


def _all_kernels() -> list[Kernel[..., Any]]:
    """Lists every kernel, also of modules that the service imports only on demand."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        if b"\n@kernel" in path.read_bytes():
            parts = path.relative_to(_PACKAGE.parent).with_suffix("").parts
            importlib.import_module(".".join(parts))
    return [kernel for kernel in KERNELS if kernel.function.__module__.startswith("nearkin.")]


def _fingerprint(kernels: list[Kernel[..., Any]]) -> str:
    """Hashes all that Numba keys its cache by, beyond the sources' text."""
    features = numba.config.CPU_FEATURES
    facts = (
        sys.version,
        numba.config.CPU_NAME or binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten() if features is None else features,
        sorted({kernel.function.__code__.co_filename for kernel in kernels}),
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def _name(kernel: Kernel[..., Any]) -> str:
    return f"{kernel.function.__module__}.{kernel.function.__qualname__}"


def _compile_in_children(kernels: list[Kernel[..., Any]]) -> None:
    """Compiles in child processes. A kernel that one fails on is left to this process."""
    longest_first = sorted(kernels, key=lambda kernel: -len(kernel.function.__code__.co_code))
    waiting, done = deque(longest_first), []
    search_path = os.pathsep.join([str(_PACKAGE.parent), *sys.path])

    def feed_child() -> None:
        with (
            suppress(IndexError, BrokenPipeError),  # no kernel is left, or the child is gone
            subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": search_path},
                text=True,
            ) as child,
        ):
            assert child.stdout
            while True:
                print(_name(waiting.popleft()), file=child.stdin, flush=True)
                if not (name := child.stdout.readline()):
                    return
                done.append(name)
                if len(done) % 5 == 0:
                    _set_status(
                        f"Compiled {len(done)} of {len(kernels)} kernels for this processor."
                    )

    count = min(usable_cores(), usable_memory() // _COMPILER_MEMORY - 1, len(kernels))
    feeders = [threading.Thread(target=feed_child, daemon=True) for _ in range(count)]
    for feeder in feeders:
        feeder.start()
    for feeder in feeders:
        feeder.join()


def _prune_others(folder: Path) -> None:
    os.utime(folder)
    for other in folder.parent.iterdir():
        unused = time.time() - other.stat().st_mtime
        if re.fullmatch("[0-9a-f]{16}", other.name) and unused > _KEPT_UNUSED:
            shutil.rmtree(other, ignore_errors=True)


def _compile_on_request() -> None:
    """Compiles, in a child, each kernel named on standard input. It ends with its parent."""
    kernels = {_name(kernel): kernel for kernel in _all_kernels()}
    for line in sys.stdin:
        kernels[line.strip()].compile()
        print(line, end="", flush=True)


if __name__ == "__main__":
    _compile_on_request()
