"""A clustering of places as a GeoJSON FeatureCollection (RFC 7946)."""

import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import orjson
from starlette.responses import Response

from nearkin.api.call import Call
from nearkin.api.encoding.negotiation import require
from nearkin.api.encoding.replies import long_json_reply, model_header
from nearkin.api.media_types import GEOJSON, JSON
from nearkin.arrays import Matrix
from nearkin.base.clustering import LABELS
from nearkin.execution.paged import Rows
from nearkin.models.reply_size import NUMBER_BYTES, reserve_reply, reserve_results
from nearkin.models.stored import StoredModel
from nearkin.plots.outlines import Rings, longitude_range
from nearkin.runtime.tasks import checkpoint
from nearkin.services.maps import Points, located_rows, outlines_of
from nearkin.services.replies import with_notes
from nearkin.store import Store

_BLOCK = 4096  # features that are written at once
_CLUSTER_BYTES, _POINT_BYTES = 1500, 330  # of a feature's fixed text and its box
_NO_POINTS = f"`return_points` adds to a map only. Send `Accept: {GEOJSON}` for one."
_LAST_BATCH = "The points are those of the last update. The outlines hold the rows of all batches."


def wants_map(call: Call, is_possible: bool, others: Sequence[str] = ()) -> bool:
    """Tells whether to give a map. If none is possible, JSON or one of `others` must be welcome."""
    if call.prefers(*others, GEOJSON) != GEOJSON:
        return False
    if not is_possible:
        require(call.accept, (JSON, *(other for other in others if other != GEOJSON)), "This model")
    return is_possible


def without_map(fields: dict[str, Any], points: bool) -> dict[str, Any]:
    """Gives the fields of a reply that is no map, with a note if `points` were asked for."""
    return with_notes(fields, _NO_POINTS) if points else fields


def map_reply(
    store: Store, stored: StoredModel, fields: Mapping[str, Any], rows: Rows | None
) -> Response:
    """Writes each cluster's outline and centre, and a point for each of `rows`.

    `fields` are those of the JSON reply, and become the foreign member `model`.
    """
    outlines = outlines_of(store, stored)
    corners = sum(len(ring) for rings in outlines.values() for ring in rings)
    reserve_reply(_CLUSTER_BYTES * len(outlines) + 2 * NUMBER_BYTES * corners)
    centres = _positions(stored.require_clusters().centers[list(outlines)])
    boxes = [_boxes_of(rings) for rings in outlines.values()]
    features, extents = [_cluster_features(stored, outlines, boxes, centres)], [centres]
    if rows is not None:
        points = located_rows(store, stored, rows)
        _reserve_points(points)
        extents.append(positions := _positions(points.places))
        features.append(_row_features(points, positions))
        if stored.earlier_places:
            fields = with_notes(fields, _LAST_BATCH)
    box = _bbox(np.concatenate([*boxes, *(np.tile(each, 2) for each in extents)]))
    head = {"type": "FeatureCollection", **({"bbox": box} if box else {}), "model": fields}
    text, texts = io.BytesIO(), chain(*features)
    text.write(bytes(long_json_reply(head).body)[:-1] + b',"features":[')
    for at, block in enumerate(iter(lambda: b",".join(islice(texts, _BLOCK)), b"")):
        checkpoint()
        text.write(b"," + block if at else block)
    text.write(b"]}")
    return Response(text.getvalue(), headers=model_header(stored.model_id), media_type=GEOJSON)


def _cluster_features(
    stored: StoredModel, outlines: Mapping[int, Rings], boxes: list[Matrix], centres: Matrix
) -> Iterator[bytes]:
    """Gives the outlines and then the centres, which a viewer thus draws on top."""
    sizes = stored.require_clusters().sizes.tolist()
    counts = [
        {"cluster": n, "size": sizes[n], "share": sizes[n] / stored.n_samples} for n in outlines
    ]
    for rings, box, count in zip(outlines.values(), boxes, counts, strict=True):
        polygons = [[np.ascontiguousarray(ring)] for ring in rings]
        shape = "Polygon" if len(rings) == 1 else "MultiPolygon"
        coordinates = polygons[0] if len(rings) == 1 else polygons
        yield _feature(shape, coordinates, {"kind": "outline", **count}, bbox=_bbox(box))
    for centre, count in zip(centres.tolist(), counts, strict=True):
        yield _feature("Point", centre, {"kind": "center", **count})


def _row_features(points: Points, positions: Matrix) -> Iterator[bytes]:
    """Gives a point with the columns of a CSV reply for each row. A dropped row has no geometry."""
    results = points.results
    columns = [
        c._replace(heading="cluster") if c.name == LABELS.name else c for c in results.columns
    ]
    results = results._replace(columns=tuple(columns))
    for start in range(0, results.total, _BLOCK):
        stop = min(start + _BLOCK, results.total)
        row_map, kept = results.row_map.slice(start, stop)
        headings, values = zip(*results.slice(start, stop).as_csv(), strict=True)
        # Filling in a template is several times as fast as building an object for each row.
        names = ("input_kind" if name == "kind" else name for name in headings)
        slots = b"".join(b",%b:%%b" % orjson.dumps(name).replace(b"%", b"%%") for name in names)
        template = b'{"type":"Feature","geometry":%%b,"properties":{"kind":"row"%b}}' % slots
        pairs = map(orjson.dumps, zip(*positions[kept].T.tolist(), strict=True))
        shapes = row_map.scatter([b'{"type":"Point","coordinates":%b}' % pair for pair in pairs])
        cells = (map(orjson.dumps, v if isinstance(v, list) else v.tolist()) for v in values)
        yield from map(template.__mod__, zip([s or b"null" for s in shapes], *cells, strict=True))


def _reserve_points(points: Points) -> None:
    results = points.results
    names = [results.id_name, *results.inputs, *(column.heading for column in results.columns)]
    size = results.total * (_POINT_BYTES + 2 * len(orjson.dumps(names)))
    reserve_reply(size, advice := "Leave `return_points` out, or ask for text/csv.")
    reserve_results(results, advice, inputs=True)


def _feature(shape: str, coordinates: Any, properties: dict[str, Any], **members: Any) -> bytes:
    geometry = {"type": shape, "coordinates": coordinates}
    feature = {"type": "Feature", **members, "geometry": geometry, "properties": properties}
    return orjson.dumps(feature, option=orjson.OPT_SERIALIZE_NUMPY)


def _positions(places: Matrix) -> Matrix:
    """Puts the longitude first, and from -180 to 180."""
    north, east = places.T
    turned = (east - np.copysign(360, east)).round(12)  # without the noise of the subtraction
    return np.column_stack([np.where(np.abs(east) > 180, turned, east), north])


def _boxes_of(rings: Rings) -> Matrix:
    return np.array([[*ring.min(axis=0), *ring.max(axis=0)] for ring in rings])


def _bbox(boxes: Matrix) -> list[float]:
    """Gives the smallest box around these: west, south, east and north."""
    if len(boxes) < 2:
        return list(boxes.ravel().tolist())
    west, east = longitude_range(boxes[:, 0], boxes[:, 2])
    return [west, float(boxes[:, 1].min()), east, float(boxes[:, 3].max())]
