"""DuckDB, shut in with one file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nearkin.errors import TooLarge
from nearkin.runtime.memory import reserve
from nearkin.runtime.threads import thread_count

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@contextmanager
def database(path: str, memory: int) -> Iterator["DuckDBPyConnection"]:
    """`memory` bounds DuckDB's own buffers. The caller reserves what it fetches."""
    import duckdb

    reserve(memory, "Reading the file")
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
        "threads": thread_count(),
        "memory_limit": f"{memory}B",
    }
    with duckdb.connect(config=settings) as connection:
        connection.execute(
            f"SET allowed_paths = [{literal(path)}]; SET enable_progress_bar = false; "
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        try:
            yield connection
        except duckdb.OutOfMemoryException:
            raise TooLarge(
                f"The file unpacks to more than the {memory:,} bytes that its size accounts for.",
                code="memory_limit",
            ) from None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
