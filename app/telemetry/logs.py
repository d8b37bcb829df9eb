"""Logs: JSON lines, or plain ones on a terminal."""

import logging
import sys
import traceback
from datetime import UTC, datetime

import msgspec

from app.errors import log
from app.gateway.records import Record


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        # An exception's own message could quote a prompt or a key.
        if record.exc_info and record.exc_info[0]:
            line |= {
                "error": record.exc_info[0].__name__,
                "traceback": "".join(traceback.format_tb(record.exc_info[2])),
            }
        return msgspec.json.encode(line).decode()


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s") if sys.stderr.isatty() else _JsonFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    log.setLevel(logging.INFO)


def log_request(record: Record) -> None:
    model = record.attempts[-1].model if record.attempts else None
    fields = {"request_id": record.id, "key": record.caller, "model": model, "status": record.status}
    fields_with_figures = {**fields, "cost": record.cost, "seconds": record.seconds}
    log.info("%s %s by %s", record.id, record.status, model, extra={"fields": fields_with_figures})
