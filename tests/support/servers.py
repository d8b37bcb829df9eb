"""Real PostgreSQL and Valkey servers, installed from conda-forge on first use."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import rattler


def conda_program(package):
    """Return the folder of its commands. It is outside the home folder, which another user may not enter."""
    prefix = Path(tempfile.gettempdir(), f"carrot-tests-{os.getuid()}", package.split()[0])
    prefix.parent.mkdir(exist_ok=True)
    assert prefix.parent.stat().st_uid == os.getuid(), f"{prefix.parent} belongs to someone else"

    async def install():
        packages = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(packages, prefix, show_progress=False)

    if not (prefix / "installed").exists():
        asyncio.run(install())
        (prefix / "installed").touch()
    return prefix / "bin"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    def __init__(self):
        self._bin = conda_program("postgresql >=16")
        self._folder = Path(tempfile.mkdtemp(prefix="carrot-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._port = free_port()
        self._run("initdb", "--username=carrot", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder} -F"
        self._run("pg_ctl", "start", "--wait", "--options", options, "--log", self._folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://carrot@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._bin / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


class Valkey:
    def __init__(self):
        port = free_port()
        command = [
            conda_program("valkey-server") / "valkey-server",
            "--port",
            str(port),
            "--bind",
            "127.0.0.1",
            "--save",
            "",
        ]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        self.url = f"valkey://127.0.0.1:{port}"
        while True:
            assert self._process.poll() is None
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            time.sleep(0.02)

    def close(self):
        self._process.terminate()
        self._process.wait()
