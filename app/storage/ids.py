"""Request ids. Each begins with its time, so rows sort by age and a span of time is a span of ids."""

import os
import time

REQUEST_ID = r"^req_[0-9a-f]{32}$"


def id_at(seconds: float) -> str:
    """Where the ids of that moment begin."""
    return f"req_{max(0, int(seconds * 1000)):012x}"


def new_id() -> str:
    return id_at(time.time()) + os.urandom(10).hex()


def time_of(request_id: str) -> float:
    return int(request_id[4:16], 16) / 1000


def day_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))
