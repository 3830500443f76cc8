import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from nearkin.settings import Settings, usable_memory

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max_body", "512MiB", 2**29),
        ("max_body", "1.5 GB", 1_500_000_000),
        ("max_body", "1000", 1000),
        ("max_body", "", 2**30),
        ("expire_after", "30d", 30 * 86400),
        ("expire_after", "90", 90),
        ("expire_after", "never", None),
        ("root_path", "ml/v1/", "/ml/v1"),
        ("root_path", "/", ""),
        ("stall_timeout", "2m", 120),
        ("allowed_hosts", "A.example, b.example", ("a.example", "b.example")),
    ],
)
def test_values_as_people_type_them(monkeypatch, name, text, value):
    monkeypatch.setenv(f"NEARKIN_{name.upper()}", text)
    assert getattr(Settings(), name) == value


@pytest.mark.parametrize(
    "wrong",
    [{"max_body": "lots"}, {"max_store": 0}, {"expire_after": "0"}, {"store": "gs://bucket"}],
)
def test_wrong_values_are_refused(wrong):
    with pytest.raises(ValidationError):
        Settings(**wrong)


@pytest.mark.parametrize("prefix", ["https://ml.example/v1", "/a//b", "/a/../b", '/a"b', "/a b"])
def test_a_root_path_is_a_plain_path(prefix):
    with pytest.raises(ValidationError):
        Settings(root_path=prefix)


@pytest.mark.parametrize("api_key", [None, "same"])
def test_a_read_key_needs_another_key_beside_it(api_key):
    with pytest.raises(ValidationError, match="NEARKIN_API_KEY"):
        Settings(api_key=api_key, read_key="same")


def test_the_key_is_never_shown():
    assert "secret" not in repr(Settings(api_key="secret\n")).replace("SecretStr", "")
    with pytest.raises(ValidationError) as refusal:
        Settings(api_key="my sécret")
    assert "sécret" not in str(refusal.value)


def test_workers_share_the_limits():
    settings = Settings(workers=4, threads=2, max_memory=800)
    assert (settings.worker_threads, settings.worker_memory, settings.worker_cache) == (1, 200, 100)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "1000000"}),
        ("0::/pod/app", {"pod/memory.max": "1000000", "pod/app/memory.max": "max"}),
        ("2:cpu:/\n1:memory:/docker/id", {"memory/memory.limit_in_bytes": "1000000"}),
    ],
)
def test_memory_follows_the_container(tmp_path, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_memory(tmp_path) == 1_000_000


def test_the_docs_list_exactly_the_settings_that_exist():
    documented = re.findall(r"^\| `(NEARKIN_\w+)`", (ROOT / "docs/operations.md").read_text(), re.M)
    existing = {f"NEARKIN_{name.upper()}" for name in Settings.model_fields}
    for path in (ROOT / "service").rglob("*.py"):
        existing.update(re.findall(r"NEARKIN_[A-Z_]+", path.read_text()))
    assert set(documented) == existing
