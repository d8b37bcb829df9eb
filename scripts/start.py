"""Install everything, and start the gateway in front of two small local models. Takes --port."""

import sys

from environment import become, install

become(install("demo") / "python", "-m", "scripts.demo.run", *sys.argv[1:])
