"""Content negotiation by the `Accept` header (RFC 9110, section 12.5.1)."""

import functools

from nearkin.api.media_types import GEOJSON
from nearkin.errors import NotAcceptable

_MAP_ADVICE = (
    "For a map, fit a clustering such as kmeans or dbscan with `metric`: haversine on a latitude "
    "and a longitude. That fit gives one, as does GET /models/{model_id}."
)


def require(accept: str, offers: tuple[str, ...], subject: str = "This route") -> None:
    """Refuses a caller who accepts none of the offers."""
    if negotiate(accept, offers) is None:
        advice = _MAP_ADVICE if GEOJSON in accept else "Change the header, or leave it out."
        raise NotAcceptable(
            f"{subject} gives {' or '.join(offers)}, which `Accept` does not allow. {advice}"
        )


@functools.lru_cache(64)
def negotiate(accept: str, offers: tuple[str, ...]) -> str | None:
    """Returns the media type that the caller wants most, or None if it accepts no offer.

    An offer has the weight of the most specific range that covers it. Among equal weights the more
    specific range wins, then the earlier range, then the earlier offer.
    """
    ranges: dict[str, tuple[float, int]] = {}
    for position, entry in enumerate((accept.strip(", \t") or "*/*").lower().split(",")):
        media_range, *parameters = (part.strip() for part in entry.split(";"))
        ranges.setdefault(media_range, (_weight(parameters), position))
    if "*" in ranges:  # malformed, as is older Java's default, which would prefer HTML to JSON
        return offers[0]

    def rank(offer: str) -> tuple[float, ...]:
        for wildcards, media_range in enumerate((offer, f"{offer.partition('/')[0]}/*", "*/*")):
            if media_range in ranges:
                weight, position = ranges[media_range]
                return (weight, -wildcards, -position) if weight > 0 else ()
        return ()

    return max(filter(rank, offers), key=rank, default=None)


def _weight(parameters: list[str]) -> float:
    try:
        return next((float(text[2:]) for text in parameters if text.startswith("q=")), 1.0)
    except ValueError:
        return 0.0
