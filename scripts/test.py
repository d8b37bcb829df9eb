"""Install everything that the tests need, and run them. Arguments go to pytest."""

import sys

from environment import become, install

become(install("dev,demo,otel,replicas,transformers", "torch==2.13.0") / "python", "-m", "pytest", *sys.argv[1:])
