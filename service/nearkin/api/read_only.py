"""What a caller with the read key may ask of a route that computes."""

from nearkin.api.decoding.validation import Schema
from nearkin.errors import ReadOnly


def without_storing(body: Schema) -> Schema:
    """Returns the request in a form that stores no model, or refuses it.

    A prediction stores its model only on the side, so it goes ahead without. A fit is refused,
    since its caller would count on the `model_id`.
    """
    fields = vars(body)
    if not fields.get("store") or (fields.get("data") is None and fields.get("remove") is None):
        return body
    if "query" in fields and "store" not in body.model_fields_set:
        return body.model_copy(update={"store": False})
    raise ReadOnly('The read key cannot store a model. Send `"store": false`, or use the API key.')
