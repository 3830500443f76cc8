"""Turns GeoJSON points (RFC 7946) into records."""

from typing import Any

from nearkin.errors import InvalidInput
from nearkin.messages import quote

_COORDINATES = "longitude", "latitude"


def is_feature(value: object) -> bool:
    """Tells whether a JSON value is a GeoJSON Feature."""
    return isinstance(value, dict) and value.get("type") == "Feature" and "geometry" in value


def is_geojson(value: dict[str, Any]) -> bool:
    """Tells whether a JSON object is a Feature or a FeatureCollection."""
    return value.get("type") == "FeatureCollection" or is_feature(value)


def point_records(features: object) -> list[dict[str, Any]]:
    """Gives each feature's properties, then its `longitude` and `latitude`."""
    if not isinstance(features, list):
        raise InvalidInput("A FeatureCollection needs a list of `features`.")
    return [_record(row, feature) for row, feature in enumerate(features)]


def _record(row: int, feature: object) -> dict[str, Any]:
    match feature:
        case {"geometry": None | {"type": "Point", "coordinates": []}}:
            point: tuple[float | None, ...] = None, None
        case {
            "geometry": {
                "type": "Point",
                "coordinates": [int() | float() as x, int() | float() as y, *_],
            }
        }:
            if abs(x) > 360 or abs(y) > 90:
                raise InvalidInput(
                    f"Feature {row} is at {quote([x, y])}, which is no longitude and latitude. "
                    "Export it in WGS 84 (EPSG:4326)."
                )
            point = x, y
        case {"geometry": {"type": str(kind)}} if kind != "Point":
            raise InvalidInput(
                f"Feature {row} is a {quote(kind)}, but only points are read. Send its centroid."
            )
        case _:
            raise InvalidInput(f"Feature {row} is no GeoJSON point: {quote(feature)}.")
    properties = feature.get("properties") or {}  # type: ignore[attr-defined]
    if not isinstance(properties, dict):
        raise InvalidInput(f"The `properties` of feature {row} are no object.")
    others = {name: value for name, value in properties.items() if name.lower() not in _COORDINATES}
    return others | dict(zip(_COORDINATES, point, strict=True))
