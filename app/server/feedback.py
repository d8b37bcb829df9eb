"""`POST /v1/feedback`."""

from typing import Annotated

import msgspec
from sqlalchemy.exc import SQLAlchemyError

from app.chat.request import Json
from app.errors import ApiError, database_away, invalid
from app.learning.learner import Learner
from app.storage.answers import BY_CALLER


class _Feedback(msgspec.Struct):
    request_id: str
    score: Annotated[float, msgspec.Meta(ge=0, le=1)]


async def take_feedback(learner: Learner | None, body: Json, caller: str) -> bytes:
    if learner is None:
        raise ApiError(400, "this gateway takes no feedback: learning.enabled is false", "learning_disabled")
    try:
        feedback = msgspec.convert(body, _Feedback)
    except msgspec.ValidationError as error:
        raise invalid(None, f"send request_id and a score from 0 to 1: {error}") from None
    try:
        found = await learner.recorder.grade(feedback.request_id, caller, feedback.score, BY_CALLER)
    except SQLAlchemyError as error:
        raise database_away(error) from None
    if not found:
        message = "this key got no answer with that x-carrot-request-id, or it is no longer kept"
        raise ApiError(404, message, "request_not_found", "request_id")
    return msgspec.json.encode(feedback)
