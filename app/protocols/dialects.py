"""Each protocol's parts, by its name."""

from collections.abc import Callable
from typing import NamedTuple

from app.chat.from_caller import parse_chat
from app.chat.request import CHAT, ChatRequest, Json
from app.chat.sse import event
from app.errors import ApiError
from app.protocols import embeddings
from app.protocols.messages import from_caller as messages_from_caller
from app.protocols.messages.from_upstream import MessagesReader
from app.protocols.messages.to_caller import MessagesWriter, error_body
from app.protocols.reader import Reader
from app.protocols.responses import from_caller as responses_from_caller
from app.protocols.responses.from_upstream import ResponsesReader
from app.protocols.responses.to_caller import ResponsesWriter, error_event
from app.protocols.translation import named_event
from app.protocols.writer import ChatWriter, Writer

MESSAGES, RESPONSES, EMBEDDINGS = "messages", "responses", "embeddings"


class Dialect(NamedTuple):
    path: str
    read_request: Callable[[Json], ChatRequest]
    writer: type[Writer] = ChatWriter
    # Chat needs none: its chunks are the shared representation.
    reader: type[Reader] | None = None
    error_body: Callable[[ApiError], Json] = ApiError.body
    error_event: Callable[[ApiError], bytes] = lambda error: event(error.body())


DIALECTS = {
    CHAT: Dialect("chat/completions", parse_chat),
    MESSAGES: Dialect(
        "messages",
        messages_from_caller.read_request,
        MessagesWriter,
        MessagesReader,
        error_body,
        lambda error: named_event(error_body(error)),
    ),
    RESPONSES: Dialect(
        "responses",
        responses_from_caller.read_request,
        ResponsesWriter,
        ResponsesReader,
        error_event=lambda error: named_event(error_event(error)),
    ),
    EMBEDDINGS: Dialect("embeddings", embeddings.read_request, reader=embeddings.EmbeddingsReader),
}
