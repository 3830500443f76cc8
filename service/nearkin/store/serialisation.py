"""Turns a tree of frozen dataclasses into JSON and a list of arrays, and back.

In the JSON a scalar stands for itself, and all else is an object whose `is` names its kind. Classes
come from the reader's type hints. A stored class name only chooses among the classes of a union.
"""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from nearkin.errors import Conflict

Arrays = list[NDArray[Any]]

_SCALARS = frozenset({str, int, float, bool, type(None)})
_BATCH = 20_000  # scalars that are encoded in one call, which holds the GIL


class Migration(NamedTuple):
    """How one class's records of an earlier format version become today's."""

    renamed: Mapping[str, str] = {}  # today's name for each stored one that differs
    # In place of the constructor. Its parameters are the stored fields, with their types.
    convert: Callable[..., Any] | None = None


def too_new(sign: str = "") -> Conflict:
    """Builds the error for a record that a later version stored. `sign` says what shows it."""
    return Conflict(
        f"This record was stored by a later version of Nearkin{sign}. Upgrade to use it.",
        code="newer_format",
    )


def json_array(value: Any) -> NDArray[np.uint8]:
    """Encodes a value by the standard library's JSON, which keeps infinities and huge integers."""
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), np.uint8)


class Serialiser:
    """Turns values into JSON trees, and collects the `arrays` that those refer to."""

    def __init__(self) -> None:
        self.arrays: Arrays = []
        self._seen: dict[int, tuple[NDArray[Any], Any]] = {}  # the array keeps its id in use

    def serialise(self, value: Any) -> Any:
        """Gives the JSON tree of a value."""
        if type(value) in _SCALARS:
            return value
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            if id(value) not in self._seen:
                self._seen[id(value)] = value, self._array(value)
            return self._seen[id(value)][1]
        if _is_record(cls := value.__class__):
            fields = {name: self.serialise(getattr(value, name)) for name in _hints(cls)}
            return {"is": "record", "class": cls.__name__, "fields": fields}
        if isinstance(value, Mapping):
            keys, values = self._items(list(value)), self._items(list(value.values()))
            return {"is": "dict", "keys": keys, "items": values}
        if isinstance(value, tuple | list):
            kind = "tuple" if isinstance(value, tuple) else "list"
            return {"is": kind, "items": self._items(value)}
        raise TypeError(f"A {type(value).__name__} cannot be stored.")

    def _array(self, array: NDArray[Any]) -> Any:
        if array.dtype.kind in "biuf":
            return {"is": "array", "at": self._keep(array)}
        if array.dtype.hasobject:  # its kind is O, or T for NumPy's strings of any length
            kind, items = array.dtype.kind, self._items(array.ravel())
            return {"is": "objects", "dtype": kind, "shape": array.shape, "items": items}
        at = self._keep(array.ravel().view(np.uint8))
        return {"is": "bytes", "dtype": array.dtype.str, "shape": array.shape, "at": at}

    def _items(self, values: Sequence[Any] | NDArray[Any]) -> list[Any]:
        """Batches, each a list of nodes or the place of an array that holds that list as JSON."""
        batches: list[Any] = []
        for start in range(0, len(values), _BATCH):
            batch = values[start : start + _BATCH]
            nodes = batch.tolist() if isinstance(batch, np.ndarray) else list(batch)
            if not _SCALARS.issuperset(map(type, nodes)):
                batches.append([self.serialise(value) for value in nodes])
            else:
                batches.append(self._keep(json_array(nodes)) if len(nodes) > 100 else nodes)
        return batches

    def _keep(self, array: NDArray[Any]) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1


@dataclasses.dataclass
class Deserialiser:
    """Rebuilds values from their JSON tree and the arrays that it refers to."""

    arrays: Arrays
    inner: type | None  # the class of a record that stands where the hints name none, as in `Any`
    migrations: Mapping[type, Migration]

    def deserialise(self, node: Any, hint: Any) -> Any:
        """Rebuilds a value of the type `hint`."""
        if not isinstance(node, dict):
            return node
        match node["is"]:
            case "array":
                return self.arrays[node["at"]]
            case "bytes":
                return self.arrays[node["at"]].view(node["dtype"]).reshape(node["shape"])
            case "objects":
                objects = np.fromiter(self._items(node["items"], Any), object)
                return objects.astype(node["dtype"], copy=False).reshape(node["shape"])
            case "record":
                return self._record(node, hint)
            case "dict":
                keys, values = self._items(node["keys"], hint), self._items(node["items"], hint)
                return dict(zip(keys, values, strict=True))
            case "tuple":
                return tuple(self._items(node["items"], hint))
        return self._items(node["items"], hint)

    def _record(self, node: Any, hint: Any) -> Any:
        classes = {found.__name__: found for found in _classes_in(hint)}
        if len(classes) > 1:
            cls = classes[node["class"]]
        elif (cls := next(iter(classes.values()), self.inner)) is None:
            raise TypeError(f"No type hint gives the class of a stored {node['class']}.")
        renamed, convert = self.migrations.get(cls, Migration())
        stored = {renamed.get(name, name): value for name, value in node["fields"].items()}
        hints = _hints(make := convert or cls)
        if unknown := stored.keys() - hints.keys():  # to drop one would lose data
            raise too_new(f", and has the unknown field `{min(unknown)}` of {node['class']}")
        return make(**{name: self.deserialise(stored[name], hints[name]) for name in stored})

    def _items(self, batches: list[Any], hint: Any) -> list[Any]:
        values = []
        for batch in batches:
            if isinstance(batch, int):
                values += json.loads(self.arrays[batch].tobytes())
            else:
                values += [self.deserialise(node, hint) for node in batch]
        return values


def _is_record(cls: Any) -> bool:
    return isinstance(cls, type) and (dataclasses.is_dataclass(cls) or hasattr(cls, "_fields"))


def _classes_in(hint: Any) -> Iterator[Any]:
    if _is_record(cls := get_origin(hint) or hint):
        yield cls
    else:
        for argument in get_args(hint):
            yield from _classes_in(argument)


@functools.cache
def _hints(cls: Any) -> dict[str, Any]:
    """Gives the type of each field that a class's constructor, or a migration, takes."""
    hints = get_type_hints(cls)
    if dataclasses.is_dataclass(cls):
        return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}
    return hints
