"""A real gateway on a loopback socket, in a thread or in a process of its own."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import openai
import uvicorn

from app.gateway.gateway import Gateway
from app.server.application import Application
from tests.support.data import HARD
from tests.support.servers import free_port

CARROT = str(Path(sys.executable).with_name("carrot"))
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
        },
    }
]


def user(content):
    return [{"role": "user", "content": content}]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def eventually(condition, patience=60):
    """Wait for something that another thread or process does. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def events_of(response):
    data = [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: ")]
    return [item if item == "[DONE]" else json.loads(item) for item in data]


def text_of(response):
    chunks = [event for event in events_of(response) if "choices" in event]
    return "".join(choice["delta"].get("content") or "" for each in chunks for choice in each["choices"])


class Client:
    def __init__(self, port, key=None):
        self.port = port
        self.key = key
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, verify=False)
        self.sdk = openai.OpenAI(base_url=f"{self.url}/v1", api_key=key or "callers-own-key")

    def chat(self, content=HARD, headers=None, path="/v1/chat/completions", **fields):
        """At the default weight of the tests, 0, HARD ranks large, medium, small."""
        return self.http.post(path, json={"model": "auto", "messages": user(content), **fields}, headers=headers)

    def route(self, content=HARD, **fields):
        return self.chat(content, path="/v1/route", **fields)

    def new_key(self, name="team", **policy):
        """Make a key as the operator, and return the headers that use it."""
        made = self.http.post("/admin/keys", json={"name": name, **policy}, headers=bearer(self.key))
        return bearer(made.raise_for_status().json()["key"])

    def get(self, path, headers=None):
        return self.http.get(path, headers=headers or (self.key and bearer(self.key)))

    def rows(self, headers=None):
        return self.get("/v1/requests?limit=1000", headers).json()["data"][::-1]

    def feedback(self, response, score, headers=None):
        body = {"request_id": response.headers["x-carrot-request-id"], "score": score}
        return self.http.post("/v1/feedback", json=body, headers=headers)

    def close(self):
        self.http.close()
        self.sdk.close()


class ThreadedGateway(Client):
    def __init__(self, settings, profile, key=None):
        self.records = []
        self.gateway = Gateway(settings, profile, self.records.append)
        listener = socket.create_server(("127.0.0.1", 0))
        config = uvicorn.Config(Application(self.gateway, key), log_config=None, access_log=False, ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        super().__init__(listener.getsockname()[1], key)
        eventually(lambda: self._server.started)

    def record(self, index=0):
        eventually(lambda: len(self.records) > index)
        return self.records[index]

    def close(self):
        super().close()
        self._server.should_exit = True
        self._thread.join()


def carrot(*arguments, cwd=None, **environment):
    command = [CARROT, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=600)


@contextmanager
def serving(command, log, cwd=None, **environment):
    """Run a command that serves on `--port`, and yield a client once it is ready."""
    port = free_port()
    client = Client(port, environment.get("CARROT_API_KEY"))
    with log.open("w") as output:
        command = [*map(str, command), "--port", str(port)]
        client.process = subprocess.Popen(command, cwd=cwd, env=os.environ | environment, stdout=output, stderr=output)

    def ready():
        assert client.process.poll() is None, log.read_text()
        try:
            return client.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    try:
        eventually(ready, patience=1200)
        yield client
    finally:
        client.close()
        client.process.terminate()
        client.process.wait(60)
