"""The OpenAPI description, derived from the operations."""

from functools import cache
from typing import Any

from pydantic.json_schema import models_json_schema

from wakeful import __version__
from wakeful.operations.access import scopes_for
from wakeful.operations.catalog import OPERATIONS
from wakeful.operations.declare import Operation

Json = dict[str, Any]

_FAILURE = {
    "type": "object",
    "required": ["success", "code", "error"],
    "properties": {
        "success": {"const": False},
        "code": {"type": "string", "description": "Stable."},
        "error": {"type": "string", "description": "What is wrong, and the fix."},
    },
}


@cache
def openapi() -> Json:
    references, definitions = models_json_schema(
        [
            *((operation.input, "validation") for operation in OPERATIONS),
            *((operation.output, "serialization") for operation in OPERATIONS),
        ],
        ref_template="#/components/schemas/{model}",
    )
    schemas = definitions["$defs"] | {"Failure": _FAILURE}
    paths = {}
    for operation in OPERATIONS:
        given = references[operation.input, "validation"]
        fields = schemas[given["$ref"].rpartition("/")[2]]
        described = _describe(operation, references[operation.output, "serialization"])
        if operation.reads:
            described["parameters"] = _parameters(fields)
        else:
            described["requestBody"] = {"content": _json(given)}
        paths[operation.path] = {operation.method.lower(): described}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Wakeful", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, data: Json) -> Json:
    success = {
        "type": "object",
        "required": ["success", "data"],
        "properties": {"success": {"const": True}, "data": data},
    }
    codes = ", ".join(("unauthorized", "forbidden", "input_invalid", *operation.fails))
    return {
        "operationId": operation.name.replace(" ", "_").replace("-", "_"),
        "summary": operation.summary,
        "description": operation.help,
        "x-scopes": sorted(scopes_for(operation)),
        "responses": {
            "200": {"description": "Done.", "content": _json(success)},
            "default": {
                "description": f"Refused, with a code such as: {codes}.",
                "content": _json({"$ref": "#/components/schemas/Failure"}),
            },
        },
    }


def _parameters(fields: Json) -> list[Json]:
    return [
        {
            "name": name,
            "in": "query",
            "required": name in fields.get("required", ()),
            "description": field["description"],
            "schema": field.get("anyOf", [field])[0],  # A query has no way to say null.
        }
        for name, field in fields["properties"].items()
        if name != "origin"  # The CLI's own.
    ]


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
