"""The figure that every picture is drawn on, and how it becomes bytes.

Matplotlib takes a second to import, so only `render` imports it.
"""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.tasks import checkpoint

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PNG, SVG = "image/png", "image/svg+xml"
Drawing = Callable[["Figure"], None]

_STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "nearkin",  # the same picture is the same bytes
    "text.parse_math": False,  # a dollar sign is a dollar sign
    "text.usetex": False,
}
_FORMATS = {PNG: ("png", {"Software": None}), SVG: ("svg", {"Date": None, "Creator": None})}

warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")  # it is drawn as a box


def render(drawing: Drawing, media_type: str) -> bytes:
    """Runs a drawing on a new figure, and returns the picture as PNG or SVG."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    # Matplotlib's settings and caches are shared by all threads.
    with one_at_a_time("drawing"), rc_context(_STYLE):
        checkpoint()
        figure = Figure(figsize=(9, 5.6), dpi=110, layout="constrained")
        drawing(figure)
        checkpoint()
        extension, metadata = _FORMATS[media_type]
        figure.savefig(picture, format=extension, metadata=metadata)
    return picture.getvalue()


def plain(name: object, most: int = 60) -> str:
    """Shortens the caller's text to one line, without the characters that XML cannot hold."""
    text = str(name).lower() if isinstance(name, bool) else str(name)
    if len(text) > most:  # names often differ at their ends alone
        text = f"{text[: most * 2 // 3]}…{text[-(most // 3 - 1) :]}"
    return "".join(letter if letter.isprintable() else " " for letter in text)
