"""Tables and progress. Names from users' files are shown as they are, never read as markup."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as Bars
from tabulate import tabulate

from models.predictors.interface import Progress

_LOG_EVERY_SECONDS = 10


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that begins with > aligns its column to the right."""
    titles, cells = [header.removeprefix(">") for header in headers], list(rows)
    sides = ["right" if header.startswith(">") else "left" for header in headers]
    print(tabulate(cells, titles, disable_numparse=True, colalign=sides if cells else None))


@contextmanager
def showing_progress(title: str, note: Callable[[], str] = str) -> Iterator[Progress]:
    """A bar on a terminal, and a line now and then in a log."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if console.is_terminal:
        with Bars(console=console, transient=True) as bars:
            task = bars.add_task(title, total=1)
            yield lambda share: bars.update(task, completed=share, description=f"{title} {note()}")
        return
    logged = time.monotonic()

    def log(share: float) -> None:
        nonlocal logged
        if time.monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            console.print(f"{title}: {share:.0%} {note()}")

    console.print(f"{title}...")
    yield log
