"""The shape of a profile, for the OpenAPI document."""

from pydantic import BaseModel, ConfigDict, Field

from nearkin.profiles.contrast import Kind


class _Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Trait(_Closed):
    """One way in which a cluster differs from the other rows."""

    column: str
    kind: Kind = Field(
        description="`mean` and `date` are high or low, and `middle` keeps to the middle of the "
        "range: their `value` is the mean. That of the others is the share of rows that have the "
        "`category`, a blank, or any of the `words`."
    )
    category: str | None = None
    words: list[str] | None = Field(None, description="The most telling first.")
    value: float | str = Field(description="In this cluster.")
    overall: float | str = Field(description="In all rows.")
    effect: float = Field(description="Cliff's delta against the other rows, from -1 to 1.")
    text: str


class Place(_Closed):
    """Where a cluster lies."""

    latitude: float
    longitude: float
    radius: float = Field(description="The metres within which half of its rows or weight is.")


class ClusterProfile(_Closed):
    """What one cluster is like."""

    cluster: int = Field(description="Its label. Noise is -1, and comes last.")
    size: int
    share: float = Field(description="Of the rows, or of their `sample_weight`.")
    weight: float | None = Field(None, description="Its total `sample_weight`.")
    name: str = Field(description="A few words, for a legend or a slide.")
    summary: str = Field(description="One line in plain words.")
    distinguishing: list[Trait] = Field(description="The most telling first.")
    place: Place | None = Field(None, description="Under haversine.")
    typical_rows: list[int] = Field(description="The rows nearest to its mean, counted from 0.")
    typical_ids: list[str | int | float | bool | None] = Field(
        description="Their ids, or their numbers if the table has none."
    )
    examples: list[str] | None = Field(None, description="Their text, if it has `words`.")


class ProfileReply(_Closed):
    """What a model's clusters are like in a table."""

    model_id: str
    profile: list[ClusterProfile]
    notes: list[str]
