"""The properties of the OpenAPI document that openapi-generator's clients depend on."""

import pytest

from tests.helpers import ok


@pytest.fixture(scope="module")
def document(client):
    return ok(client.get("/openapi.json"))


def bodies(document):
    for operations in document["paths"].values():
        yield from (
            op["requestBody"]["content"] for op in operations.values() if "requestBody" in op
        )


def resolved(document, schema):
    return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]


def nodes(node):
    if isinstance(node, dict):
        yield node
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from nodes(child)


def test_each_form_is_named_and_referred_to_outside_the_form(document):
    forms = [body for body in bodies(document) if "multipart/form-data" in body]
    names = {body["multipart/form-data"]["schema"]["$ref"] for body in forms}
    assert len(names) == len(forms) > 10
    for body in forms:
        assert body["text/csv"]["schema"]["not"] == body["multipart/form-data"]["schema"]


def test_no_request_field_has_a_default_that_a_client_would_send(document):
    for body in bodies(document):
        fields = resolved(document, body["application/json"]["schema"])["properties"]
        assert not [name for name, field in fields.items() if "default" in field]
    scale = document["components"]["schemas"]["KnnPredictRequest"]["properties"]["scale"]
    assert scale["description"].endswith("Default: `auto`.")


def test_a_table_passes_through_a_client_as_it_is(document):
    schemas = document["components"]["schemas"]
    assert resolved(document, schemas["KmeansRequest"]["properties"]["data"]) == schemas["Table"]
    # typescript-fetch empties lists under `oneOf`, or beside an object that has properties.
    for node in nodes([schemas["Table"], schemas["Column"]]):
        assert node.keys().isdisjoint({"oneOf", "properties"})


def test_no_cell_is_a_union_of_types(document):
    for node in nodes(document["components"]):
        for cell in (node.get("items"), node.get("additionalProperties")):
            if isinstance(cell, dict):
                types = [member.get("type") for member in cell.get("anyOf", [cell])]
                assert not any(isinstance(name, list) for name in types)
                assert len(set(types) - {"null"}) <= 1
