"""Embeddings pass through to a named model. They take the shared representation only for keys and the ledger."""

from collections.abc import Iterator

import msgspec

from app.chat.from_caller import parse_chat
from app.chat.request import ChatRequest, Json, Native
from app.errors import invalid
from app.protocols.reader import Reader
from app.protocols.translation import chunk_of


def read_request(body: Json) -> ChatRequest:
    given = body.get("input")
    if not given or not isinstance(given, str | list):
        raise invalid("input", "must be a text, or a list of texts or tokens")
    text = given if isinstance(given, str) else msgspec.json.encode(given).decode()
    chat = {"model": body.get("model"), "messages": [{"role": "user", "content": text}], "max_tokens": 1}
    return parse_chat(chat, Native("embeddings", body, "embeddings"))


class EmbeddingsReader(Reader):
    def events_of(self, whole: Json) -> Iterator[Json]:
        yield {"vectors": len(whole["data"]), "usage": whole.get("usage")}

    def rename(self, event: Json) -> None:
        """Embeddings are never streamed."""

    def _chunk(self, event: Json) -> Json:
        return chunk_of({}, "stop") | {"usage": event["usage"]}
