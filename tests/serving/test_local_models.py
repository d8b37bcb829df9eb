"""The README's first command, with real models behind the official SDK."""

import json
import re
import sys
from pathlib import Path

import psutil

from models.outcomes.loading import load_outcomes
from tests.support.gateway import CARROT, TOOLS, carrot, eventually, serving, user
from tests.support.upstream import tool_call

ROOT = Path(__file__).parents[2]


def test_real_models_answer_plainly_streamed_and_with_tools(tmp_path, capsys):
    command = [sys.executable, "-m", "scripts.demo.run"]
    with serving(command, tmp_path / "log", cwd=tmp_path, PYTHONPATH=str(ROOT)) as gateway:
        model_servers = psutil.Process(gateway.process.pid).children()
        (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
        exec(example.replace("http://127.0.0.1:8000", gateway.url), {})
        assert re.findall(r"^SmolLM2-(\w+)-Instruct ", capsys.readouterr().out, re.MULTILINE) == ["360M", "135M"]

        ask = gateway.sdk.chat.completions.create
        question = {"messages": user("What is the capital of France?"), "temperature": 0, "max_tokens": 20}

        best = ask(model="auto:0", **question)
        assert best.model == "SmolLM2-360M-Instruct"
        assert "Paris" in best.choices[0].message.content

        chunks = list(ask(model="auto:1", stream=True, **question))
        assert chunks[0].model == "SmolLM2-135M-Instruct"
        assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

        # Models this small call a tool only after seeing it done.
        messages = []
        for city in ("Rome", "Oslo"):
            call = tool_call(city, arguments=json.dumps({"city": city}))
            messages += [*user(f"Weather in {city}?"), {"role": "assistant", "tool_calls": [call]}]
            messages += [
                {"role": "tool", "tool_call_id": city, "content": "rain"},
                {"role": "assistant", "content": "Rain."},
            ]
        messages += user("Weather in Paris?")
        called = ask(model="auto", messages=messages, tools=TOOLS, tool_choice="required", temperature=0, max_tokens=60)
        call = called.choices[0].message.tool_calls[0]
        assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})

        messages += [called.choices[0].message, {"role": "tool", "tool_call_id": call.id, "content": "sun"}]
        assert ask(model="auto:1", messages=messages, tools=TOOLS, max_tokens=10).model == called.model
        assert gateway.route().json()["candidates"][0]["price_source"] == "notional"

    assert len(model_servers) == 2
    eventually(lambda: not any(server.is_running() for server in model_servers))


def test_collect_train_serve_and_feedback_on_real_models(tmp_path):
    """The walk-through of docs/learning.md."""
    with serving([sys.executable, "-m", "scripts.demo.run"], tmp_path / "demo.log", cwd=tmp_path, PYTHONPATH=str(ROOT)):
        config = tmp_path / ".demo" / "carrot.yaml"
        prompts = ROOT / "docs" / "examples" / "prompts.csv"
        collected = carrot(
            "collect",
            prompts,
            "--out",
            "data",
            "--config",
            config,
            "--max-tokens",
            24,
            "--max-spend",
            0.05,
            cwd=tmp_path,
        )
        assert "32 of 32 outcomes" in collected.stdout, collected.stderr
        assert 0 < load_outcomes(tmp_path / "data").scores.mean() < 1
        assert carrot("train", "data", "--out", ".demo/team.profile", cwd=tmp_path).returncode == 0
        config.write_text(config.read_text() + "profile: team.profile\n")

        with serving([CARROT, "serve", "--config", config], tmp_path / "log") as gateway:
            assert gateway.route("What is 6 times 9?").json()["candidates"][0]["basis"] == "measured"
            assert gateway.feedback(gateway.chat("What is 6 times 9?", max_tokens=24), 1).status_code == 200
        status = json.loads(carrot("learning", "status", "--json", "--config", config).stdout)
        assert sum(model["graded"] for model in status["models"]) == 1
