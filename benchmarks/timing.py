"""Time a command."""

import subprocess
import sys
import time
from pathlib import Path


def time_command(*command: str | Path) -> tuple[float, float]:
    """Return its seconds and its peak megabytes."""
    began = time.perf_counter()
    # Through GNU time, since a direct child's peak memory would start from this process's own.
    run = subprocess.run(["time", "--format", "%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if run.returncode:
        sys.exit(run.stderr.decode())
    return time.perf_counter() - began, int(run.stderr.split()[-1]) * 1024 / 1e6
