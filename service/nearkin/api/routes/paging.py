"""Lists that are read a page at a time."""

from pydantic import BaseModel, Field
from starlette.responses import Response

from nearkin.api.encoding.replies import json_reply
from nearkin.store import Page


class Paging(BaseModel):
    """Which page of a list to read."""

    page_size: int = Field(100, ge=1, le=1000)
    page_token: str | None = None


def list_reply(field: str, page: Page) -> Response:
    """Builds the reply that has one page of a list in this field."""
    return json_reply({field: page.summaries, "next_page_token": page.next_token})
