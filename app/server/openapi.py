"""Describe the endpoints that FastAPI does not see."""

from typing import Any

from fastapi import FastAPI

_SHARE = {"type": "number", "minimum": 0, "maximum": 1}
_MESSAGE = {
    "type": "object",
    "required": ["role"],
    "properties": {
        "role": {"enum": ["system", "developer", "user", "assistant", "tool"]},
        "content": {"type": ["string", "array", "null"], "items": {"type": "object"}},
        "tool_calls": {"type": "array", "items": {"type": "object"}},
    },
}
_CHAT = {
    "type": "object",
    "description": "An OpenAI chat request. Fields that are not listed pass through.",
    "required": ["model", "messages"],
    "properties": {
        "model": {"anyOf": [{"const": "auto"}, {"type": "string"}]},
        "messages": {"type": "array", "minItems": 1, "items": _MESSAGE},
        "stream": {"type": "boolean"},
        "max_completion_tokens": {"type": "integer", "minimum": 1},
        "tools": {"type": "array", "items": {"type": "object"}},
        "cost_weight": _SHARE,
        "routing": {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "models": {"type": "array", "minItems": 1, "items": {"type": "string"}},
                "max_cost": {"type": "number", "minimum": 0},
                "min_quality": _SHARE,
                "max_latency": {"type": "number", "exclusiveMinimum": 0},
                "tags": {"type": "array", "items": {"type": "string"}},
                "fallback": {"type": "boolean"},
            },
        },
    },
}
_FEEDBACK = {
    "type": "object",
    "required": ["request_id", "score"],
    "properties": {"request_id": {"type": "string"}, "score": _SHARE},
}
_RESPONSES = {
    "type": "object",
    "required": ["model"],
    "properties": {
        "model": {"anyOf": [{"const": "auto"}, {"type": "string"}]},
        "input": {"anyOf": [{"type": "string"}, {"type": "array", "items": _MESSAGE}]},
        "tools": {"type": "array", "items": {"type": "object"}},
        "previous_response_id": {"type": "string"},
    },
}
_POSTS = {
    "/v1/responses": ("Answer a Responses request", _RESPONSES),
    "/v1/messages": ("Answer a Messages request", _CHAT),
    "/v1/messages/count_tokens": ("Count a Messages request's tokens", _CHAT),
    "/v1/embeddings": ("Embed with a named model", _RESPONSES),
    "/v1/chat/completions": ("Answer a chat request", _CHAT),
    "/v1/route": ("Show the decision without calling a model", _CHAT),
    "/v1/feedback": ("Score an answer", _FEEDBACK),
}


def full_schema(api: FastAPI) -> dict[str, Any]:
    schema = api.openapi()
    for path, (summary, body) in _POSTS.items():
        request = {"required": True, "content": {"application/json": {"schema": body}}}
        schema["paths"][path] = {
            "post": {"summary": summary, "requestBody": request, "responses": {"200": {"description": summary}}}
        }
    return schema
