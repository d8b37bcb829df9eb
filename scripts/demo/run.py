"""The demonstration: the real gateway, in front of two real local models."""

import argparse
import signal
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from app.server.run import serve
from config.errors import InputError
from scripts.demo.local_models import local_models

_CONFIG = Path(".demo/carrot.yaml")
_INVITATION = """
Two small local models are ready, at notional prices. Ask with auto:0 for the better one, or auto:1 for the cheaper:

  curl http://127.0.0.1:{port}/v1/chat/completions -H 'Content-Type: application/json' \\
    -d '{{"model": "auto:0", "messages": [{{"role": "user", "content": "What is the capital of France?"}}]}}'

Their configuration is in {config}. Stop with Ctrl-C.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    # Leave through the `with` below, which stops the model servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt), local_models() as models:
        _CONFIG.parent.mkdir(exist_ok=True)
        _CONFIG.write_text(yaml.safe_dump({"models": models}, sort_keys=False))
        print(_INVITATION.format(port=port, config=_CONFIG), flush=True)
        try:
            serve(_CONFIG, "127.0.0.1", port, workers=1)
        except InputError as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
