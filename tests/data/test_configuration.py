from importlib.resources import files

import pytest
import yaml

from app.upstreams.deployment import build_router, resolve_deployments
from config.errors import InputError
from config.first_config import first_config
from config.loading import load_settings
from config.settings import Settings
from models.prices import Price
from models.profile_file import load_profile

MODEL = "models:\n  - name: a\n    base_url: http://127.0.0.1:1/v1\n"
OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"


def resolve(profile=None, **model):
    [deployment] = resolve_deployments(Settings(models=[model]), profile).values()
    return deployment


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MODEL + "    api_key: CANARY\n", r"models\[0\]\.api_key: unknown setting"),
        (MODEL + "    api_key_env: sk-CANARY\n", r"models\[0\]\.api_key_env"),
        (MODEL + "    input_per_mtok: CANARY\n", r"models\[0\]\.input_per_mtok"),
        (MODEL + "    input_per_mtok: .nan\n", "input_per_mtok"),
        (MODEL + "    tier: huge\n", "'small', 'medium', 'large' or 'frontier'"),
        (MODEL + "    name: b\n", "line 4: name is set twice"),
        (MODEL + '    like: "CANARY\n', "not valid YAML"),
        (MODEL + MODEL.removeprefix("models:\n"), "'a' is used twice"),
        (MODEL + "cost_wieght: 1\n", "cost_wieght: unknown setting"),
        (MODEL + "cost_weight: 2\n", "cost_weight: the cost weight must be"),
        (MODEL + "aliases: {old: nowhere}\n", "'old' must point to auto"),
        (MODEL + "aliases: [a]\n", "'a' already names a model"),
        (MODEL.replace("http://", "http://me:CANARY@"), "must not hold a user name"),
        (MODEL.replace(":1/", ":CANARY/"), "base_url: must be an http"),
        ("", "expected settings"),
    ],
)
def test_fault_29_a_mistake_is_named_and_no_value_is_printed(tmp_path, text, message):
    (tmp_path / "carrot.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as raised:
        load_settings(tmp_path / "carrot.yaml")
    assert "CANARY" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_the_profile_and_the_state_are_beside_the_configuration(tmp_path):
    (tmp_path / "carrot.yaml").write_text(MODEL + "profile: team.profile\n", "utf-8-sig")
    assert load_settings(tmp_path / "carrot.yaml").profile == tmp_path / "team.profile"
    assert load_settings(tmp_path / "carrot.yaml").state_dir == tmp_path / ".carrot"


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "claude-sonnet-4-5-20250929"])
def test_prices_and_windows_come_from_the_list_with_the_matched_id(name):
    deployment = resolve(name=name, base_url=ANTHROPIC)
    assert (deployment.price.input, deployment.price.cache_read, deployment.traits.context_window) == (3, 0.3, 200_000)
    assert deployment.price_source == "genai-prices anthropic/claude-sonnet-4-5"


@pytest.mark.parametrize(
    "model",
    [
        {"name": "claude-sonnet-4-5-typo", "base_url": ANTHROPIC},
        {"name": "mine", "base_url": OPENAI, "input_per_mtok": 1},
        {"name": "deepseek-r1", "base_url": "http://127.0.0.1:11434/v1"},
    ],
)
def test_a_loose_or_unknown_price_is_an_error_and_never_zero(model):
    with pytest.raises(InputError, match="no price is known"):
        resolve(**model)


def test_the_configuration_wins_over_the_list_the_table_and_the_profile(profile):
    listed = resolve(name="gpt-6-astra", base_url=OPENAI)
    assert (listed.price.at(300_000).input, listed.traits.chat_tools) == (20, False)
    own = resolve(name="gpt-6-astra", base_url=OPENAI, input_per_mtok=1, chat_tools=True, context_window=99)
    assert (own.price.input, own.price.output, own.traits.chat_tools, own.traits.context_window) == (1, 50, True, 99)
    assert resolve(profile.description, name="large", base_url=OPENAI).price == Price(5, 20)
    assert resolve(profile.description, name="large", base_url=OPENAI, output_per_mtok=0).price == Price(5, 0)


def test_a_model_that_the_profile_lacks_must_be_placed(profile):
    with pytest.raises(InputError, match=r"'gpt-6-sol': not in the profile; set `tier:`.*small, medium, large"):
        build_router({"gpt-6-sol": resolve(name="gpt-6-sol", base_url=OPENAI)}, profile)
    placed = build_router({"new": resolve(name="new", known_as="gpt-6-sol", base_url=OPENAI, tier="Frontier")}, profile)
    assert placed.pool[0].placement == profile.description.models["large"].placement


def test_every_shipped_model_has_a_price_a_window_and_a_place():
    keys = {f"{name}_API_KEY": "k" for name in ("OPENAI", "ANTHROPIC", "GEMINI", "DEEPSEEK", "OPENROUTER")}
    starter = load_profile(None)
    for text, count in ((first_config(keys), 16), (files("config").joinpath("example.yaml").read_text(), 3)):
        deployments = resolve_deployments(Settings.model_validate(yaml.safe_load(text)), starter.description)
        assert all(each.traits.context_window for each in deployments.values())
        assert len(build_router(deployments, starter).pool) == count
