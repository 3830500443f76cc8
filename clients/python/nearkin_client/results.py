"""The service's replies. A field that a reply does not have is None."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from nearkin_client import frames

if TYPE_CHECKING:
    import pandas
    import polars

Class = str | int | float | bool

# What a frame shows of a reply that has no result for each row.
_MAIN_FIELDS = ("neighbors", "profile", "top", "curve", "scores", "named_centers", "columns")


@dataclass(frozen=True, kw_only=True)
class Result:
    """Holds a reply. `result["name"]` gives any field, also one that has no attribute."""

    reply: dict[str, Any] = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        return self.reply[name]

    @classmethod
    def of(cls, reply: dict[str, Any]) -> Self:
        known = {each.name: reply[each.name] for each in fields(cls) if each.name in reply}
        return cls(**known, reply=reply)

    def to_pandas(self, name: str | None = None) -> "pandas.DataFrame":
        """Gives the results for each row, or the field with this name, such as "profile"."""
        import pandas

        columns = self._columns(name)
        # With a blank among them, whole numbers would become floats, and long ids lose digits.
        whole = {k for k, v in columns.items() if set(map(type, v)) == {int, type(None)}}
        return pandas.DataFrame(
            {k: pandas.array(v, "Int64") if k in whole else v for k, v in columns.items()}
        )

    def to_polars(self, name: str | None = None) -> "polars.DataFrame":
        """Gives the same table as `to_pandas`."""
        import polars

        return polars.DataFrame(self._columns(name), strict=False)

    def _columns(self, name: str | None) -> frames.Columns:
        if name is None and "indices" in self.reply:
            return frames.of_neighbors(self.reply)
        if name is None and (rows := frames.of_rows(self.reply)).keys() - {"id"}:
            return rows
        if name == "transitions":
            return frames.of_records(self.reply[name]["flows"])
        name = name or next(each for each in _MAIN_FIELDS if self.reply.get(each) is not None)
        value = self.reply[name]
        if isinstance(value, list) and not any(isinstance(each, dict) for each in value):
            return {name: value}
        return (frames.of_neighbors if name == "neighbors" else frames.of_records)(value)


@dataclass(frozen=True, kw_only=True)
class Prepared(Result):
    """Says what counted, where a table was prepared: each column's type, weight and share."""

    columns: dict[str, dict[str, Any]] | None = field(default=None, repr=False)
    features: list[str] | None = field(default=None, repr=False)
    ignored: dict[str, str] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Fit(Result):
    """Describes a model, and stands wherever its id does. A dropped row has the label None."""

    model_id: str | None
    algorithm: str
    params: dict[str, Any]
    n_samples: int
    features: list[str] = field(repr=False)
    columns: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    ignored: dict[str, str]
    notes: list[str]
    cached: bool = False
    classes: list[Class] | None = None
    n_clusters: int | None = None
    sizes: list[int] | None = None
    inertia: float | None = None
    centers: list[list[float] | None] | None = field(default=None, repr=False)
    named_centers: list[dict[str, Any] | None] | None = field(default=None, repr=False)
    transitions: dict[str, Any] | None = field(default=None, repr=False)
    profile: list[dict[str, Any]] | None = field(default=None, repr=False)
    labels: list[int | None] | None = field(default=None, repr=False)
    distances: list[float | None] | None = field(default=None, repr=False)
    threshold: float | None = None
    top: list[dict[str, Any]] | None = field(default=None, repr=False)
    scores: list[float | None] | None = field(default=None, repr=False)
    ids: list[Class | None] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Neighbors(Result):
    """Holds the nearest training rows of each query, nearest first."""

    indices: list[list[int] | None]
    distances: list[list[float] | None]
    ids: list[list[Class] | None] | None = None
    targets: list[list[Class] | None] | None = None
    weights: list[list[float] | None] | None = None
    attributes: dict[str, list[list[Any] | None]] | None = None


@dataclass(frozen=True, kw_only=True)
class Prediction(Prepared):
    """Holds what a model says about new rows."""

    model_id: str | None
    notes: list[str]
    predictions: list[Class | None] | None = None
    classes: list[Class] | None = None
    ids: list[Class | None] | None = field(default=None, repr=False)
    distances: list[float | None] | None = field(default=None, repr=False)
    probabilities: list[list[float] | None] | None = field(default=None, repr=False)
    scores: list[float | None] | None = field(default=None, repr=False)
    percentiles: list[float | None] | None = field(default=None, repr=False)
    quantiles: list[list[float] | None] | None = field(default=None, repr=False)

    @property
    def neighbors(self) -> Neighbors | None:
        found = self.reply.get("neighbors")
        return None if found is None else Neighbors.of(found)


@dataclass(frozen=True, kw_only=True)
class Profile(Result):
    """Holds a record for each cluster in `profile`, with its `summary` in plain words."""

    model_id: str
    profile: list[dict[str, Any]] = field(repr=False)
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Labels(Result):
    """Holds the results for a range of a model's training rows."""

    labels: list[Class | None] | None = None
    scores: list[float | None] | None = None
    ids: list[Class | None] | None = None


@dataclass(frozen=True, kw_only=True)
class Evaluation(Prepared):
    """Holds scores, and what they were computed from."""

    scores: dict[str, float | None]
    notes: list[str]
    classes: list[Class] | None = None
    confusion: list[list[int]] | None = None
    baseline: dict[str, Class | None] | None = None
    per_class: list[dict[str, Any]] | None = field(default=None, repr=False)
    predictions: list[Class | None] | None = field(default=None, repr=False)
    probabilities: list[list[float] | None] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Tuning(Prepared):
    """Holds a curve and its `best`, ready for `client.fit("kmeans", data, **tuning.best)`."""

    best: dict[str, Any]
    curve: list[dict[str, Any]] = field(repr=False)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Dataset(Result):
    """Describes a dataset, and stands wherever a table does."""

    dataset_id: str
    n_samples: int
    columns: list[str]
    kinds: dict[str, str] = field(repr=False)
    blanks: dict[str, int]
    parts: list[str] | None = None

    def _columns(self, name: str | None) -> frames.Columns:
        described = {k: {"kind": v, "blanks": self.blanks.get(k, 0)} for k, v in self.kinds.items()}
        return frames.of_records(described)
