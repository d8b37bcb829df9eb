"""Tables and progress. Names from users' files are shown as they are, never read as markup."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress as Bars
from rich.table import Table

from models.predictors.interface import Progress

_LOG_EVERY_SECONDS = 10
_UNWRAPPED_WIDTH = 200


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    return console


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that begins with > aligns its column to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(
            header.removeprefix(">"), justify="right" if header.startswith(">") else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*row)
    _console().print(table)


@contextmanager
def showing_progress(title: str, note: Callable[[], str] = str) -> Iterator[Progress]:
    """A bar on a terminal, and a line now and then in a log."""
    console = _console(stderr=True)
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
