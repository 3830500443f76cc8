"""A picture as the body of a reply."""

from starlette.responses import Response

from nearkin.plots.canvas import Drawing
from nearkin.services.pictures import picture


def picture_reply(drawing: Drawing, media_type: str) -> Response:
    """Renders a drawing as PNG or SVG."""
    return Response(picture(drawing, media_type), media_type=media_type)
