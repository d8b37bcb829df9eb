"""The speed of everything that users call: python -m benchmarks.speed DATA_ROOT [--part NAME]...

Needs Linux, two cores, wrk, npm, ip, unshare and GNU time. The gateways share one core and take turns; the upstream
and the load generator have the other. All run in a network namespace of their own, since Portkey listens on every
interface.
"""

import argparse
import os
import platform
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

from app.server.process import allow_many_sockets
from benchmarks.speed import commands, contenders, endpoints, peers
from benchmarks.speed.bodies import asking
from benchmarks.speed.contenders import FOLDER, PROFILE, UPSTREAM
from benchmarks.speed.harness import LOAD_CORE, Load, started
from models.outcomes.loading import load_outcomes
from models.profile import train_profile
from models.profile_file import save_profile

_PARTS = ("peers", "protocols", "keys", "commands")
_SETS = ("mmlu-pro", "open-llm-lb-v2", "reasoning-gym", "routellm", "routerbench-subset", "zeroeval")


def _train_and_list_unseen(data_root: Path) -> list[str]:
    """Fit the profile on half of the first set. Return all the other prompts of all sets, each once, shuffled."""
    sets = [load_outcomes(data_root / name) for name in _SETS]
    trained = sets[0].take(np.random.default_rng(0).permutation(len(sets[0]))[: len(sets[0]) // 2])
    save_profile(train_profile(trained), PROFILE)
    unseen = sorted({prompt for outcomes in sets for prompt in outcomes.prompts} - set(trained.prompts))
    random.Random(0).shuffle(unseen)
    return unseen


def _run(options: argparse.Namespace) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    allow_many_sockets()
    prompts = _train_and_list_unseen(options.data_root)
    os.sched_setaffinity(0, {LOAD_CORE})
    with started(UPSTREAM, LOAD_CORE) as upstream:
        alone = upstream.measure(Load("", 64, [asking("chat", prompt) for prompt in prompts]), options.seconds)
        print(f"Python {platform.python_version()}. wrk and the upstream alone reach {alone.rate:,.0f} requests/s.")
        if "peers" in options.part:
            peers.compare(options.peer, prompts, options.rounds, options.seconds)
        if "protocols" in options.part:
            endpoints.time_protocols(prompts, options.rounds, options.seconds)
        if "keys" in options.part:
            endpoints.time_keys_and_others(prompts, options.rounds, options.seconds)
        if "commands" in options.part:
            commands.time_commands(options.data_root, prompts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path, help=f"the folder that holds {', '.join(_SETS)}")
    parser.add_argument("--part", action="append", choices=_PARTS, help="default: all")
    parser.add_argument("--peer", action="append", choices=contenders.PEERS, help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.part, options.peer = options.part or _PARTS, options.peer or list(contenders.PEERS)
    if options.isolated:
        return _run(options)

    FOLDER.mkdir(parents=True, exist_ok=True)
    if "peers" in options.part:  # while there is a network
        for name in options.peer:
            contenders.PEERS[name]()
    isolated = ["unshare", "--net", "--map-root-user", sys.executable, "-m", "benchmarks.speed", "--isolated"]
    return sys.exit(subprocess.call([*isolated, *sys.argv[1:]]))


if __name__ == "__main__":
    main()
