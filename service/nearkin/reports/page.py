"""Fills in the report's template. Jinja escapes every value, so the caller's text stays text."""

import base64
import functools
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from nearkin.arrays import Ints
from nearkin.base.clustering import NOISE
from nearkin.messages import counted
from nearkin.plots.canvas import plain
from nearkin.plots.groups import GREY, INK, Groups
from nearkin.preprocessing.preparation import Preparation
from nearkin.profiles import formatting
from nearkin.profiles.profile import Profile
from nearkin.reports.quality import Quality, verdict
from nearkin.runtime.memory import reserve

if TYPE_CHECKING:
    from jinja2 import Template

# The page has this in it too, so that it still holds once the page is saved and passed on.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'"

# The largest segments that each part shows. Those beyond the first list go in an appendix.
_MOST_LISTED, _MOST_CARDS, _MOST_COMPARED, _MOST_IN_ALL = 30, 20, 15, 500
_MOST_FIGURES, _MOST_COLUMNS, _MOST_MOVES = 16, 15, 6
# The reasons in `ignored`, by how they start, for a reader who has not seen the request.
_REASONS = {
    "an identifier": "Identifiers",
    "text": "Free text",
    "a category": "Categories",
    "a date": "Dates",
    "the vector alone": "Beside the embedding",
    "the same in every row": "The same in every row",
    "empty": "Empty",
    "not a coordinate": "Not a coordinate",
    "used as `ids`": "Identifiers",
    "used as `sample_weight`": "Weights",
}


class Picture(NamedTuple):
    """A scatter plot of the rows."""

    svg: bytes
    axes: tuple[str, str] | None  # the two columns that it shows, unless it shows all

    @property
    def url(self) -> str:
        """Gives the picture as a data URL. As an image, it can neither run nor fetch anything."""
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


class Report(NamedTuple):
    """All that the page shows."""

    profile: Profile
    model_id: str | None
    algorithm: str
    metric: str
    preparation: Preparation
    dropped: int  # rows
    quality: Quality | None
    pictures: list[Picture]
    sizes: Ints  # by label
    limits: str  # a sentence on the fit's size limits, if it had any
    transitions: Mapping[str, Any] | None
    notes: tuple[str, ...]


def render(report: Report) -> bytes:
    """Writes the page."""
    reserve(2**22 + 8 * sum(len(each.svg) for each in report.pictures), "The report")
    clusters = report.profile.clusters
    segments = [each for each in clusters if each.cluster != NOISE]
    by_size = sorted(range(len(segments)), key=lambda position: -segments[position].share)

    def largest(most: int) -> list[int]:
        """Gives the positions of the largest segments, in order, and then that of the noise."""
        return [*sorted(by_size[:most]), *range(len(segments), len(clusters))]

    columns = report.preparation.describe()["columns"]
    flows = report.transitions["flows"] if report.transitions else ()
    moves = [flow for flow in flows if flow["from"] != flow["to"]]
    page = _template().render(
        report._asdict(),
        policy=POLICY,
        colours=_colours(report.sizes),
        rows=sum(each.size for each in clusters),
        segments=segments,
        noise=clusters[-1] if len(segments) < len(clusters) else None,
        listed=[clusters[position] for position in largest(_MOST_LISTED)],
        appendix=[segments[position] for position in sorted(by_size[_MOST_LISTED:_MOST_IN_ALL])],
        cards=[clusters[position] for position in largest(_MOST_CARDS)],
        compared=largest(_MOST_COMPARED),
        comparisons=report.profile.comparisons(_MOST_FIGURES, True),
        counted_columns=sorted(columns.items(), key=lambda each: -each[1]["share"]),
        left_out=_left_out(report.preparation.features.ignored),
        most_columns=_MOST_COLUMNS,
        moves=sorted(moves, key=lambda move: -move["rows"])[:_MOST_MOVES],
    )
    return page.encode()


def _colours(sizes: Ints) -> Mapping[int, str]:
    """Gives each label the colour that it has in the picture."""
    styles = Groups("", range(len(sizes)), sizes).styles()
    return defaultdict(lambda: INK, {NOISE: GREY} | {n: each.colour for n, each in styles.items()})


def _left_out(ignored: Mapping[str, str]) -> dict[str, list[str]]:
    """Groups the columns that did not count by the reason."""
    groups: dict[str, list[str]] = {}
    for name, reason in ignored.items():
        plainly = next((v for k, v in _REASONS.items() if reason.startswith(k)), "By request")
        groups.setdefault(plainly, []).append(name)
    return groups


@functools.cache
def _template() -> "Template":
    import jinja2  # only a report needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nearkin.reports", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": formatting.amount,
        "counted": counted,
        "joined": lambda values: formatting.joined(list(map(str, values))),
        "percentage": formatting.percentage,
        "plain": plain,
        "split_at_code": re.compile("`([a-z_]+)`").split,
        "thousands": "{:,}".format,
        "verdict": verdict,
    }
    return environment.get_template("report.html")
