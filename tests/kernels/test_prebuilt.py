"""Kernels compiled ahead of time, on a copy of the package that has only one."""

import os
import platform
import shutil
import subprocess
import sys

import pytest
from llvmlite import binding

from tests.kernels.test_warmup import START, small_package

# Root may write anywhere, so the folder is made read-only by refusing Numba's trial write.
READ_ONLY = """
import tempfile
def refuse(*args, **kwargs): raise PermissionError
tempfile.TemporaryFile = refuse
"""


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not binding.get_host_cpu_features().get("avx2"),
    reason="no kernels are prebuilt for this processor",
)
def test_a_start_takes_the_best_prebuilt_kernels_or_else_compiles(tmp_path):
    small_package(tmp_path)
    prebuilt, cache = tmp_path / "prebuilt", tmp_path / "cache"
    variables = os.environ | {"NEARKIN_KERNEL_CACHE": cache, "NEARKIN_PREBUILT_KERNELS": prebuilt}

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, env=variables, cwd=tmp_path, text=True)

    run("-m", "nearkin.kernels.prebuilt", prebuilt)
    has = binding.get_host_cpu_features()
    best = ["x86-64-v4+avx512vnni"] * has["avx512vnni"] + ["x86-64-v4"] * has["avx512vl"]
    for level in [*best, "x86-64-v3"]:
        assert f"/{level}/" in run("-c", f"{READ_ONLY}{START}print(jit.cache_folder())")
        assert not cache.exists()
        shutil.rmtree(prebuilt / level)
    assert str(cache) in run("-c", f"{START}print(jit.cache_folder())")
