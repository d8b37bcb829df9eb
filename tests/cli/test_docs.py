"""The docs against the product. The README's Python example runs on real models, in serving/test_local_models.py."""

import re
import shlex
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from app.cli.main import cli
from config.settings import Learning, LedgerSettings, Limits, ModelSettings, Settings
from tests.support.gateway import CARROT, carrot, serving

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
each_page = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def carrot_commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("carrot ")]


def test_the_readmes_commands_lead_from_a_key_to_an_answer(tmp_path, upstream):
    init, check, serve = carrot_commands(ROOT / "README.md")
    assert carrot(*init, cwd=tmp_path, DEEPSEEK_API_KEY="their-key").returncode == 0
    config = tmp_path / "carrot.yaml"
    config.write_text(re.sub(r"base_url: .*", f"base_url: {upstream.url}", config.read_text()))
    assert carrot(*check, cwd=tmp_path, DEEPSEEK_API_KEY="their-key").stdout.count(": ok in") == 2
    with serving([CARROT, *serve], tmp_path / "log", cwd=tmp_path, DEEPSEEK_API_KEY="their-key") as gateway:
        assert gateway.chat().json()["choices"][0]["message"]["content"] == "Hello"
    assert upstream.calls[-1].headers["authorization"] == "Bearer their-key"


@each_page
def test_commands_and_their_options_exist(page):
    for words in carrot_commands(page):
        command = get_command(cli)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= options


@each_page
def test_links_and_named_files_exist(page):
    for name in re.findall(r"\b(?:app|routers|models|config|scripts|benchmarks|tests)/[\w/]+\.\w+", PAGES[page]):
        assert (ROOT / name).exists()
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / link).resolve() if link else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_example_configuration_is_valid():
    (example,) = blocks(ROOT / "docs" / "configuration.md", "yaml")
    assert len(Settings.model_validate(yaml.safe_load(example)).models) == 2


@pytest.mark.parametrize("section", [Settings, ModelSettings, Limits, LedgerSettings, Learning])
def test_every_setting_is_documented(section):
    named = set(re.findall(r"`(?:\w+\.)?(\w+)[`:]", "".join(PAGES.values())))
    assert set(section.model_fields) - named == set()
