"""The installed `carrot` command, as users run it."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.support.data import EASY, HARD, made_up_outcomes, write_folder
from tests.support.gateway import CARROT, TOOLS, carrot, serving, user
from tests.support.upstream import completion, error, tool_call


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("data"), made_up_outcomes())


def test_train_then_route_gives_what_the_server_gives(data, tmp_path, gateway):
    trained = carrot("train", data, "--out", tmp_path / "p")
    assert "1,200 outcomes" in trained.stdout
    assert "Training" in trained.stderr
    lines = [{"prompt": EASY}, {"messages": user(HARD)}, {"prompt": HARD, "routing": {"max_cost": 0}}]
    (tmp_path / "prompts.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    routed = carrot(
        "route", "--profile", tmp_path / "p", "--cost-weight", 0.3, "--prompts", tmp_path / "prompts.jsonl", "--json"
    )
    *shown, impossible = map(json.loads, routed.stdout.splitlines())
    for line, prompt in zip(shown, (EASY, HARD), strict=True):
        served = gateway.route(prompt, cost_weight=0.3).json()
        assert (line["model"], line["cost_weight"]) == (served["model"], 0.3)
        for field in ("quality", "cost"):
            expected = [candidate[field] for candidate in served["candidates"]]
            assert [candidate[field] for candidate in line["candidates"]] == pytest.approx(expected, rel=0.02)
    assert (impossible["model"], len(impossible["excluded"])) == (None, 3)


def test_route_explains_itself_with_the_starter_or_a_configuration(config_file):
    assert "assumed, not measured" in carrot("route", "[bold]Hello[/x]").stdout
    shown = carrot("route", "--config", config_file(large={"context_window": 5}), HARD).stdout
    assert shown.startswith("medium at cost weight 0")
    assert "Excluded large: needs about" in shown


def test_eval_prints_the_hull_beside_the_router_and_writes_a_report(data, tmp_path):
    shown = carrot("eval", data, "--report", tmp_path / "report.html").stdout
    assert all(word in shown for word in ("single-model hull", "lift", "peak", "spend", "blend", "oracle"))
    assert "Who gets the traffic" in (tmp_path / "report.html").read_text()
    pair = json.loads(
        carrot("eval", data, "--method", "blend", "--model", "small", "--model", "large", "--json").stdout
    )
    assert pair["methods"][0]["two_models"]["apgr"] > 0.5


def test_init_writes_the_providers_that_it_finds_and_overwrites_nothing(tmp_path):
    assert "OPENAI_API_KEY" in carrot("init", cwd=tmp_path).stderr
    assert carrot("init", cwd=tmp_path, DEEPSEEK_API_KEY="CANARY").returncode == 0
    written = (tmp_path / "carrot.yaml").read_text()
    assert {model["api_key_env"] for model in yaml.safe_load(written)["models"]} == {"DEEPSEEK_API_KEY"}
    assert "CANARY" not in written
    assert "exists" in carrot("init", cwd=tmp_path, OPENAI_API_KEY="k").stderr
    checked = carrot("check", "--no-probe", cwd=tmp_path, DEEPSEEK_API_KEY="CANARY")
    assert "genai-prices deepseek/deepseek-flash" in checked.stdout


def test_check_probes_each_upstream(config_file, upstream):
    config = config_file(large={"api_key_env": "LARGE_API_KEY"})
    assert carrot("check", "--config", config, LARGE_API_KEY="CANARY").returncode == 0
    assert sorted(upstream.models_called) == ["large", "medium", "small"]
    upstream.script("large", error(404, "no such model for CANARY"))
    failed = carrot("check", "--config", config, LARGE_API_KEY="CANARY")
    assert (failed.returncode, failed.stderr) == (1, "error: no answer from large\n")
    assert "large: FAILED, no such model for [redacted]" in failed.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve", "no configuration file at carrot.yaml"),
        ("serve --config {config}", "set the environment variable LARGE_API_KEY"),
        ("serve --port many", "--port"),
        ("route hi --profile missing.profile", "no profile at missing.profile"),
        ("route hi --profile {config}", "is damaged"),
        ("route hi --cost-weight nan", "--cost-weight"),
        ("route", "either a PROMPT or --prompts"),
        ("route --prompts {config}", "row 1"),
        ("route --prompts missing.jsonl", "missing.jsonl: No such file"),
        ("train missing --out p", "no file or folder at missing"),
        ("train {data} --out missing/p", "cannot write missing/p"),
        ("train {data} --out p --method magic", "unknown method 'magic'"),
        ("eval {data} --model huge", "has no model 'huge'"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(config_file, data, tmp_path, arguments, cause):
    config = config_file(large={"api_key_env": "LARGE_API_KEY"})
    (tmp_path / "empty").mkdir()
    result = carrot(*arguments.format(config=config, data=data).split(), cwd=tmp_path / "empty")
    [line] = result.stderr.removeprefix("Training...\n").splitlines()
    assert result.returncode != 0
    assert cause in line


def test_off_loopback_it_will_not_start_without_a_key(config_file):
    assert "set CARROT_API_KEY" in carrot("serve", "--config", config_file(), "--host", "0.0.0.0").stderr


def test_workers_share_a_tool_loop(config_file, upstream, tmp_path):
    with serving([CARROT, "serve", "--config", config_file(), "--workers", 2], tmp_path / "log") as gateway:
        upstream.script("small", completion(None, tool_calls=[tool_call("a")]))
        message = gateway.chat(model="small", tools=TOOLS).json()["choices"][0]["message"]
        history = [*user(HARD), message, {"role": "tool", "tool_call_id": "a", "content": "sunny"}]
        assert {gateway.chat(messages=history, headers={"connection": "close"}).json()["model"] for _ in range(20)} == {
            "small"
        }


WATCHED = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", event, file=sys.stderr)
    if event == "import" and arguments[0] in ("torch", "transformers", "huggingface_hub", "sklearn"):
        raise ModuleNotFoundError(arguments[0])

sys.addaudithook(watch)
from app.cli.main import main
main()
"""


def test_faults_34_and_35_nothing_needs_a_network_a_provider_key_or_torch(data, tmp_path, upstream):
    model = {"name": "local", "known_as": "gpt-6-luna", "base_url": upstream.url, "tier": "small"}
    (tmp_path / "carrot.yaml").write_text(yaml.safe_dump({"models": [model]}))
    watched = [sys.executable, "-c", WATCHED]
    for arguments in (["--help"], ["train", data, "--out", "p"], ["route", "hi", "--config", "carrot.yaml"]):
        result = subprocess.run([*watched, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert "NETWORK" not in result.stderr
    with serving([*watched, "serve"], tmp_path / "log", cwd=tmp_path) as gateway:
        assert gateway.route().json()["model"] == "local"
    assert "NETWORK" not in (tmp_path / "log").read_text()
