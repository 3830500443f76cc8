"""Content negotiation by the `Accept` header (RFC 9110, section 12.5.1)."""

import functools


@functools.lru_cache(64)
def negotiate(accept: str, offers: tuple[str, ...]) -> str:
    """Returns the media type that the caller wants most, or the first if it wants none.

    An offer has the weight of the most specific range that covers it. Among equal weights the more
    specific range wins, then the earlier range, then the earlier offer.
    """
    ranges: dict[str, tuple[float, int]] = {}
    for position, entry in enumerate(accept.lower().split(",")):
        media_range, *parameters = (part.strip() for part in entry.split(";"))
        ranges.setdefault(media_range, (_weight(parameters), position))

    def rank(offer: str) -> tuple[float, ...]:
        for wildcards, media_range in enumerate((offer, f"{offer.partition('/')[0]}/*", "*/*")):
            if media_range in ranges:
                weight, position = ranges[media_range]
                return (weight, -wildcards, -position) if weight > 0 else ()
        return ()

    return max(offers, key=rank)


def _weight(parameters: list[str]) -> float:
    try:
        return next((float(text[2:]) for text in parameters if text.startswith("q=")), 1.0)
    except ValueError:
        return 0.0
