"""Runs the `sh` and `python` blocks of the README and the docs against a live server.

- The `sh` blocks of a page share one shell. Lines that install or start something are left out.
- A `curl` must succeed, unless its block names the status in a comment, as in `# 422`.
- A `json` block right after an `sh` block must be a part of that block's last reply.
- In Python, a comment after a `print` is what it prints.
"""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```json\n(.*?)^```)?", re.M | re.S)
SET_UP = re.compile(
    r"^(\w+=\S+ +)*(make|pip|git|docker|nearkin|dask|cd|python|\.venv/\S+)\b.*", re.M
)
SHELL = """set -e
curl() { command curl --silent --show-error --write-out '%{stderr}%{http_code} ' "$@"; }
"""
NEXT_BLOCK = "\x1e"


def blocks(page, language):
    found = BLOCK.findall(page.read_text())
    return [(code, reply) for name, code, reply in found if name == language]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def address(serve, tmp_path, monkeypatch):
    """That of a new server, for examples that run in a folder with the sample files."""
    address = serve().base_url.netloc.decode()
    shutil.copytree(ROOT / "clients/curl", tmp_path / "clients/curl")
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARKIN_URL", address)
    monkeypatch.setenv("no_proxy", "*")
    return address


def is_part(shown, reply):
    """Numbers may be shown rounded, and "..." stands for anything."""
    if isinstance(shown, dict):
        return all(name in reply and is_part(value, reply[name]) for name, value in shown.items())
    if isinstance(shown, list):
        if "..." in shown:
            shown, reply = shown[: shown.index("...")], reply[: shown.index("...")]
        return len(shown) == len(reply) and all(map(is_part, shown, reply))
    if isinstance(shown, float):
        return shown == round(reply, len(repr(shown).partition(".")[2]))
    if isinstance(shown, str) and shown.endswith("..."):
        return True
    return shown == reply


@pages_with("sh")
def test_shell_examples(page, address):
    examples = blocks(page, "sh")
    divider = f"printf {NEXT_BLOCK}; printf {NEXT_BLOCK} >&2\n"
    script = divider.join(SET_UP.sub("", code) for code, _ in examples)
    command = ["bash", "-c", SHELL + script.replace("localhost:8000", address)]
    run = subprocess.run(command, capture_output=True, errors="replace")
    assert run.returncode == 0, run.stderr
    outputs, statuses = run.stdout.split(NEXT_BLOCK), run.stderr.split(NEXT_BLOCK)
    for (code, shown), output, seen in zip(examples, outputs, statuses, strict=True):
        failures = set(re.findall(r"\b[45]\d\d\b", seen))
        assert failures == set(re.findall(r"# ([45]\d\d)\b", code)), code + output
        if shown:
            last = "{" + re.split(r"(?:^|\}\s*)\{", output.strip())[-1]
            assert is_part(json.loads(shown), json.loads(last)), code + output


@pages_with("python")
def test_python_examples(page, address):
    printed = []
    names = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    for code, _ in blocks(page, "python"):
        printed.clear()
        exec(code.replace("localhost:8000", address), names)
        assert set(re.findall(r"print\(.*\)  # (.*)", code)) <= set(printed)
