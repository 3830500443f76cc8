"""The name under which a browser saves a reply (RFC 6266)."""

from starlette.responses import Response

from nearkin.api.media_types import CSV, GEOJSON, HTML
from nearkin.plots.canvas import PNG, SVG

_FILES = {
    CSV: ("attachment", "csv"),
    HTML: ("inline", "html"),
    GEOJSON: ("inline", "geojson"),
    PNG: ("inline", "png"),
    SVG: ("inline", "svg"),
}


def name_download(response: Response, route: str) -> None:
    """Names a reply that is a file after its route, and so with none of the caller's text."""
    if file := _FILES.get(response.media_type or ""):
        words = [word for word in route.split("/") if word and "{" not in word]
        stem = "-".join(word for word in words if word != "models") or "model"
        response.headers["content-disposition"] = f'{file[0]}; filename="{stem}.{file[1]}"'
