"""The name under which a browser saves a reply (RFC 6266)."""

from starlette.responses import Response

_FILES = {
    "text/csv": ("attachment", "csv"),
    "text/html": ("inline", "html"),
    "application/geo+json": ("inline", "geojson"),
    "image/png": ("inline", "png"),
    "image/svg+xml": ("inline", "svg"),
}


def name_download(response: Response, route: str) -> None:
    """Names a reply that is a file after its route, and so with none of the caller's text."""
    if file := _FILES.get(response.media_type or ""):
        words = [word for word in route.split("/") if word and "{" not in word]
        stem = "-".join(word for word in words if word != "models") or "model"
        response.headers["content-disposition"] = f'{file[0]}; filename="{stem}.{file[1]}"'
