"""The OpenAPI document, with the model's own columns. The page builds its form from it."""

from typing import Any

from nettrain.data.inputs.forms import CellForm
from nettrain.serving import limits
from nettrain.serving.options import OPTIONS
from nettrain.serving.service import Service
from nettrain.version import VERSION

Json = dict[str, Any]

LISTED_VALUES = 200  # of a category
_TYPES = {
    "number": ["number", "string"],
    "duration": ["number", "string"],
    "date": ["string"],
    "steps": ["array", "number", "string", "boolean"],
    "array": ["array"],
    "image": ["object"],
    "sound": ["object"],
}
_DESCRIPTIONS = {
    "id": "Copied to the answer",
    "steps": "A list with a value for each step, or one value for all of them",
    "category": "One that the model does not know counts as missing",
}
_SUMMARIES = {
    "predict": "Predict each row",
    "embed": "Each row's features",
    "generate": "Continue a text",
    "forecast": "Forecast each series, from these rows or else from the training file",
}
_FAULTS = {
    "400": "A bad request",
    "413": "Past a limit",
    "415": "A content type that is not taken",
    "503": "Too many requests are waiting",
}


def document(service: Service, has_token: bool) -> Json:
    columns = service.columns.all
    kinds = {
        name: "string" if isinstance(cell, str) else "number" for name, cell in service.example_answer.items()
    }
    place = {
        "row": {"type": ["integer", "null"], "description": "From 1"},
        "column": {"type": ["string", "null"]},
    }
    schemas = {
        "Row": _object(
            {name: _column(each) for name, each in columns.items()},
            [name for name, each in columns.items() if each.required],
        ),
        "Prediction": _object({name: {"type": kind} for name, kind in kinds.items()}),
        "Error": _object({"error": {"type": "string"}, **place}, ["error"]),
    }
    health = {"200": _content("Ready", _object({"status": {"const": "ok"}}))}
    token = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "nettrain", "version": VERSION},
        "paths": {
            **{f"/{route}": {"post": _operation(route, service)} for route in service.routes},
            "/health": {"get": {"operationId": "health", "responses": health}},
        },
        "components": {"schemas": schemas, **(token if has_token else {})},
        "security": [{"token": []}] if has_token else [],
    }


def _operation(route: str, service: Service) -> Json:
    options = {name: {"type": each.type, "description": each.help} for name, each in OPTIONS[route].items()}
    answers = {
        "predict": {"predictions": _list(_named("Prediction"))},
        "forecast": {"predictions": _list(_named("Prediction"))},
        "embed": {"embeddings": _list(_list({"type": "number"}))},
        "generate": {"text": {"type": "string"}},
    }
    bodies = {"application/json": _object(options)}
    if route != "generate":
        rows = _list(_named("Row")) | {"minItems": 1, "maxItems": limits.ROWS}
        bodies = {"application/json": _object({"rows": rows, **options}, ["rows"])}
        if route == "forecast":
            future = rows | {"items": {"type": "object"}, "description": "The keys, times and known columns"}
            bodies = {"application/json": _object({"rows": rows, "future": future})}
        if files := service.columns.file_columns:
            cells: Json = {name: {"type": "string"} for name in service.columns.all}
            cells |= {name: {"type": "string", "format": "binary"} for name in files}
            bodies["multipart/form-data"] = _object(cells)
        elif "generate" not in service.routes:
            bodies["text/csv"] = {"type": "string"}
    return {
        "operationId": route,
        "summary": _SUMMARIES[route],
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in options.items()],
        "requestBody": {
            "required": True,
            "content": {kind: {"schema": each} for kind, each in bodies.items()},
        },
        "responses": {
            "200": _content("The answer", _object(answers[route], list(answers[route]))),
            **{status: _content(fault, _named("Error")) for status, fault in _FAULTS.items()},
        },
    }


def _column(column: CellForm) -> Json:
    schema: Json = {"type": [*_TYPES.get(column.holds, ["string", "number", "boolean"]), "null"]}
    schema["x-holds"] = column.holds
    if column.holds in ("image", "sound"):
        file = {"base64": {"type": "string", "contentEncoding": "base64"}, "name": {"type": "string"}}
        schema |= {"properties": file, "required": ["base64"]}
    if column.shape:
        schema["description"] = f"Numbers, such as {' × '.join(map(str, column.shape))}"
    elif column.holds in _DESCRIPTIONS:
        schema["description"] = _DESCRIPTIONS[column.holds]
    if column.values or column.holds in ("number", "date", "duration"):
        schema["examples"] = list(column.values[:LISTED_VALUES]) or [column.example]
    return schema


def _object(properties: Json, required: list[str] | None = None) -> Json:
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
