"""A request's fields as JSON or, when one of them travels better as a file, as a form.

NumPy, pandas and Polars are recognised by their methods, so that none of them is required.
"""

import io
import math
import os
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import orjson

from nearkin_client.array_file import ArrayFile
from nearkin_client.results import Dataset

_TABLES = ("data", "query")
_COLUMNS = ("target", "labels", "predictions", "sample_weight")
_FEW_CELLS = 256  # the service answers this much JSON sooner than a file
_SMALL = 2**16


class Body(NamedTuple):
    """Holds the body of a request, ready to be sent."""

    arguments: dict[str, Any]  # for httpx
    is_small: bool  # and refers to no dataset, so the work on it will be brief


def encode(fields: Mapping[str, Any], opened: ExitStack) -> Body:
    """Encodes a request's fields. Any file that it opens is closed with `opened`."""
    values: dict[str, Any] = {}
    files: dict[str, tuple[str, IO[bytes]]] = {}
    for name, value in fields.items():
        if file := _as_file(name, value, opened):
            files[name] = file
        else:
            values[name] = value.dataset_id if isinstance(value, Dataset) else value
    if files:
        texts = {name: v if isinstance(v, str) else _json(v) for name, v in values.items()}
        arguments = {"data": texts, "files": files}
        size = sum(map(len, texts.values()))
        size += sum(file.seek(0, io.SEEK_END) for _, file in files.values())
    else:
        content = _json(values)
        arguments = {"content": content, "headers": {"content-type": "application/json"}}
        size = len(content)
    refers = any(isinstance(values.get(name), str) for name in _TABLES)
    return Body(arguments, size < _SMALL and not refers)


def _as_file(name: str, value: Any, opened: ExitStack) -> tuple[str, IO[bytes]] | None:
    is_table = name in _TABLES
    # No dataset's id has a dot or a slash in it.
    if isinstance(value, os.PathLike) or (
        is_table and isinstance(value, str) and {".", "/"} & set(value)
    ):
        path = Path(value).expanduser()
        return path.name, opened.enter_context(path.open("rb"))
    file = io.BytesIO()
    if is_table and hasattr(value, "write_parquet"):
        value.write_parquet(file, compression="lz4")
        return "frame.parquet", file
    if is_table and hasattr(value, "to_parquet") and find_spec("pyarrow"):
        # A dictionary of a column of numbers takes longer to make than the rest of the upload.
        texts = [str(name) for name, type in value.dtypes.items() if type.kind not in "iuf"]
        try:
            value.rename(columns=str).to_parquet(file, index=False, use_dictionary=texts)
        except (TypeError, ValueError):  # a column of mixed types, whose cell JSON's error names
            return None
        return "frame.parquet", file
    if (is_table or name in _COLUMNS) and _is_number_array(value) and value.size > _FEW_CELLS:
        return "array.npy", cast(IO[bytes], ArrayFile(value))
    return None


def _is_number_array(value: Any) -> bool:
    """Tells whether it is a NumPy array of numbers. A .npy file would lose booleans or a mask."""
    is_array = hasattr(value, "flags") and hasattr(value, "tofile") and not hasattr(value, "mask")
    return is_array and value.dtype.kind in "iuf"


def _json(value: Any) -> bytes:
    encoded = orjson.dumps(value, default=_plain, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    if b"null" in encoded:
        _refuse_infinity(value)
    return encoded


def _plain(value: Any) -> Any:
    """Takes a value one step towards what JSON can hold."""
    if isinstance(value, Dataset):
        return value.dataset_id
    if type(value).__name__ in ("NAType", "NaTType"):  # the blanks of pandas
        return None
    if hasattr(value, "to_parquet"):
        cells = value.to_numpy(dtype=object).tolist()
        return {"columns": [str(name) for name in value.columns], "data": cells}
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "to_list"):
        return value.to_list()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, range | tuple):
        return list(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent.")


def _refuse_infinity(value: Any) -> None:
    """Refuses infinity, which the encoder would write as null and so pass off as a blank."""
    if isinstance(value, float) and math.isinf(value):
        raise ValueError("Infinity cannot be sent. Use None or NaN for a blank cell.")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_infinity(item)
    elif hasattr(value, "shape"):
        _refuse_infinity(_plain(value))
