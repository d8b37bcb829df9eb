"""Run real clients through a tool call against the gateway: python -m scripts.try_clients

Needs Linux, npm, ip and unshare. The clients are installed into .cache/clients and run in a network namespace that has
only loopback. The upstream is a scripted Chat Completions server, so the other protocols are translated.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

import yaml

from tests.support.gateway import CARROT, serving
from tests.support.upstream import DONE, FakeUpstream, Stream, chunk, completion, streamed, tool_call

_HOME = Path(".cache/clients").resolve()
_PYTHON_PACKAGES = {
    "frameworks": [
        "openai-agents==0.30.0",
        "langchain==1.7.1",
        "langchain-openai==1.8.11",
        "langchain-anthropic==1.9.3",
    ],
    "llm": ["llm==0.36"],
}
_NODE_PACKAGES = ["@anthropic-ai/claude-code@2.1.358"]
_RESULT, _DONE = "18 degrees", "TOOL-LOOP-DONE"
_WEATHER = f'def weather(city: str) -> str:\n    "Look up the weather."\n    return "{_RESULT}"\n'
_AGENTS = f"""{_WEATHER}
from agents import Agent, Runner, function_tool, set_tracing_disabled
set_tracing_disabled(True)
print(Runner.run_sync(Agent(name="a", model="auto", tools=[function_tool(weather)]), "Weather?").final_output)
"""
_LANGCHAIN = f"""{_WEATHER}
import sys
from langchain.agents import create_agent
print(create_agent(sys.argv[1], [weather]).invoke(dict(messages="Weather?"))["messages"][-1].content)
"""


def install() -> None:
    for name, packages in _PYTHON_PACKAGES.items():
        if not (_HOME / name).exists():
            venv.create(_HOME / name, with_pip=True)
            subprocess.run([_HOME / name / "bin/pip", "install", "--quiet", *packages], check=True)
    if not (_HOME / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", _HOME, *_NODE_PACKAGES], check=True)


def answer(body: dict[str, Any], note: Path) -> Any:
    """Call the client's own tool once, and finish when its result comes back."""
    tools = {tool["function"]["name"] for tool in body.get("tools", ())}
    arguments = {"weather": {"city": "Paris"}, "Read": {"file_path": str(note)}}
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if results or not (name := next((name for name in arguments if name in tools), None)):
        text = _DONE if _RESULT in str(results) else f"no result: {results} {tools}"
        return streamed(text) if body.get("stream") else completion(text)
    call = tool_call("call_1", name, json.dumps(arguments[name]))
    if body.get("stream"):
        return Stream(chunk(role="assistant", tool_calls=[call | {"index": 0}]), chunk("tool_calls"), DONE)
    return completion(None, tool_calls=[call])


def commands(url: str, folder: Path) -> dict[str, list[Any]]:
    python, node = _HOME / "frameworks/bin/python", _HOME / "node_modules/.bin"
    model = {
        "model_id": "carrot",
        "model_name": "auto",
        "api_base": f"{url}/v1",
        "api_key_name": "carrot",
        "supports_tools": True,
    }
    (folder / "extra-openai-models.yaml").write_text(yaml.safe_dump([model]))
    return {
        "OpenAI Agents SDK": [python, "-c", _AGENTS],
        "LangChain, OpenAI": [python, "-c", _LANGCHAIN, "openai:auto"],
        "LangChain, Anthropic": [python, "-c", _LANGCHAIN, "anthropic:auto"],
        "llm": [_HOME / "llm/bin/llm", "-m", "carrot", "--key", "operators", "--functions", _WEATHER, "Weather?"],
        "Claude Code": [node / "claude", "--model", "auto", "-p", "Read the note."],
    }


def try_all(folder: Path) -> bool:
    note, upstream = folder / "note.txt", FakeUpstream()
    note.write_text(_RESULT)
    upstream.default = lambda body: answer(body, note)
    price = {"input_per_mtok": 1, "output_per_mtok": 1}
    models = [{"name": tier, "tier": tier, "base_url": upstream.url} | price for tier in ("small", "large")]
    (folder / "carrot.yaml").write_text(yaml.safe_dump({"models": models}))
    serve = [CARROT, "serve", "--config", folder / "carrot.yaml"]
    with serving(serve, folder / "log", CARROT_API_KEY="operators", CARROT_STATE_DIR=str(folder)) as gateway:
        key = gateway.new_key(budget=10)["authorization"].split()[1]
        environment = {name: str(folder) for name in ("HOME", "LLM_USER_PATH")} | {
            "PATH": os.environ["PATH"],
            "OPENAI_BASE_URL": f"{gateway.url}/v1",
            "OPENAI_API_KEY": key,
            "ANTHROPIC_BASE_URL": gateway.url,
            "ANTHROPIC_API_KEY": key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "LANGSMITH_TRACING": "false",
        }
        passed = []
        for name, command in commands(gateway.url, folder).items():
            run = subprocess.run(
                command, cwd=folder, env=environment, input="", capture_output=True, text=True, timeout=120
            )
            passed.append(_DONE in run.stdout)
            print(f"{name}: {'ok' if passed[-1] else f'FAILED {(run.stdout + run.stderr)[-800:]}'}", flush=True)
    return all(passed)


if __name__ == "__main__":
    if "--isolated" not in sys.argv:
        install()
        sys.exit(
            subprocess.call(
                ["unshare", "--net", "--map-root-user", sys.executable, "-m", "scripts.try_clients", "--isolated"]
            )
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sys.exit(not try_all(Path(scratch)))
