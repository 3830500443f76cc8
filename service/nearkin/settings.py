"""What an operator can set, each as a `NEARKIN_*` environment variable."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}

Size = Annotated[int, Field(gt=0), BeforeValidator(TypeAdapter(ByteSize).validate_python)]


def usable_cores() -> int:
    """Counts the cores that this process may use, within any container quota."""
    from joblib import cpu_count  # follows container quotas, and is slow to import

    return int(cpu_count())


def usable_memory(root: Path = Path("/")) -> int:
    """Returns the bytes of the machine's memory, or of the tightest control group limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for line in _text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            limit = _text_of(root / "sys/fs/cgroup" / controllers / folder / name).strip()
            if limit.isdigit():
                limits.append(int(limit))
    return min(limits)


class Settings(BaseSettings):
    """Holds the settings of a whole instance. `worker_*` give one process's share of a limit."""

    model_config = SettingsConfigDict(
        env_prefix="NEARKIN_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    store: Annotated[str, BeforeValidator(str)] = Field(
        default_factory=lambda: str(user_data_path("nearkin") / "store")
    )
    api_key: SecretStr | None = None
    read_key: SecretStr | None = None
    root_path: str = ""
    stall_timeout: float = Field(default=60, gt=0, allow_inf_nan=False)  # seconds
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    workers: int = Field(default=1, ge=1)
    threads: int = Field(default_factory=usable_cores, ge=1)
    max_body: Size = 2**30
    max_memory: Size = Field(default_factory=lambda: usable_memory() // 2)
    max_cache: Size | None = None
    max_store: Size = 20 * 2**30
    max_queue: int = Field(default=64, ge=0)
    max_time: float | None = Field(default=3600, gt=0, allow_inf_nan=False)  # seconds
    expire_after: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # seconds
    drain_delay: float = Field(default=3, ge=0, allow_inf_nan=False)  # seconds
    drain_timeout: float = Field(default=22, ge=0, allow_inf_nan=False)  # seconds
    dask_scheduler: str | None = None

    @property
    def max_json(self) -> int:
        """Returns the size of the largest JSON body, in bytes."""
        return self.max_body // 4

    @property
    def worker_threads(self) -> int:
        """Returns the number of kernel threads of one worker."""
        return max(1, self.threads // self.workers)

    @property
    def worker_memory(self) -> int:
        """Returns the memory budget of one worker, in bytes."""
        return self.max_memory // self.workers

    @property
    def worker_cache(self) -> int:
        """Returns the cache capacity of one worker, in bytes."""
        return (self.max_cache or self.max_memory // 2) // self.workers

    @field_validator("store")
    @classmethod
    def _known_scheme(cls, store: str) -> str:
        if "://" in store and not store.startswith("s3://"):
            raise ValueError("give a folder's path or an s3:// URL")
        return store

    @field_validator("api_key", "read_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        text = key.get_secret_value().strip()  # a key read from a file ends in a line break
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("use only ASCII letters, digits and punctuation")
        return SecretStr(text)

    @field_validator("read_key")
    @classmethod
    def _beside_api_key(cls, key: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if key is not None and info.data.get("api_key") in (None, key):
            raise ValueError("set NEARKIN_API_KEY too, to another key")
        return key

    @field_validator("root_path")
    @classmethod
    def _plain_prefix(cls, prefix: str) -> str:
        prefix = f"/{prefix.strip('/')}".rstrip("/")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
            raise ValueError("give a path such as /nearkin, of letters, digits and `_.~-`")
        return prefix

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _split(cls, hosts: Any) -> Any:
        return hosts.lower().replace(",", " ").split() if isinstance(hosts, str) else hosts

    @field_validator(
        "max_time", "stall_timeout", "expire_after", "drain_delay", "drain_timeout", mode="before"
    )
    @classmethod
    def _seconds(cls, time: Any) -> Any:
        if not isinstance(time, str):
            return time
        if time == "never":
            return None
        if match := re.fullmatch(r"\s*(\d+\.?\d*)\s*([smhdw]?)\s*", time):
            return float(match[1]) * _SECONDS[match[2]]
        raise ValueError("give seconds, or a time such as 90m, 12h or 30d")


def _text_of(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
