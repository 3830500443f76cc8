"""The manual lists exactly the error codes that the source can raise, each with its status."""

import ast
import importlib
import re
from pathlib import Path

from nearkin.errors import NearkinError

ROOT = Path(__file__).parents[2]


def literals(expression):
    """The strings that an expression can give. `error.code` passes on another error's."""
    if isinstance(expression, ast.IfExp):
        return literals(expression.body) + literals(expression.orelse)
    return [expression.value] if isinstance(expression, ast.Constant) else []


def raised_in(path):
    """The status and code of each error that a source file builds."""
    parts = path.relative_to(ROOT / "service").with_suffix("").parts
    names = vars(importlib.import_module(".".join(parts).removesuffix(".__init__")))
    for call in ast.walk(ast.parse(path.read_text())):
        if not isinstance(call, ast.Call):
            continue
        kind = names.get(ast.unparse(call.func))
        sent = [literals(keyword.value) for keyword in call.keywords if keyword.arg == "code"]
        if isinstance(kind, type) and issubclass(kind, NearkinError):
            yield from ((kind.status, code) for code in (sent[0] if sent else [kind.code]))
        else:
            hidden = [code for codes in sent for code in codes if isinstance(code, str)]
            assert not hidden, f"{path}:{call.lineno} gives a code to no known error class"


def test_the_manual_lists_every_code_and_no_other():
    sources = [path for path in ROOT.glob("service/**/*.py") if path.stem != "__main__"]
    raised = {error for path in sources for error in raised_in(path)}
    rows = re.findall(r"^\| (\d{3}) \| `(\w+)` \| \S", (ROOT / "docs/api.md").read_text(), re.M)
    assert sorted((int(status), code) for status, code in rows) == sorted(raised)
