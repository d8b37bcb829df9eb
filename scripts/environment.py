"""Create the checkout's virtual environment. This needs nothing but Python."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_VENV = ROOT / ".venv"
_BIN = _VENV / ("Scripts" if os.name == "nt" else "bin")


def install(extras: str, *more: str) -> Path:
    """Install the gateway with `extras`, unless that is done already. Return the environment's folder of commands."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs before pip can check)
        sys.exit("error: Carrot Gateway needs Python 3.11 or later")
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + repr((ROOT, extras, more)).encode()).hexdigest()
    stamp = _VENV / f"installed-{wanted[:16]}"
    if not stamp.exists():
        print(f"Installing into {_VENV} ...", flush=True)
        if not (_VENV / "pyvenv.cfg").exists():
            venv.create(_VENV, with_pip=True, symlinks=os.name != "nt")
        if subprocess.call(
            [_BIN / "python", "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{extras}]", *more]
        ):
            sys.exit("error: the installation failed; pip says why above")
        stamp.touch()
    return _BIN


def become(*command: str | Path) -> None:
    """Hand this process, and so its signals, over to a command."""
    os.chdir(ROOT)
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)
