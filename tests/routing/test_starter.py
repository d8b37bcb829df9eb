import numpy as np
import pytest

from config.settings import TIERS
from models.outcomes.loading import load_outcomes
from models.profile_file import STARTER_PROFILE, load_profile
from models.starter.build import LEAST_SUPPORT, SOURCES, build_starter
from tests.support.data import SHARED, needs_shared_data

SUM = "What is 2+2?"
INTEGRAL = (
    r"Find all real numbers $x$ such that $\frac{x^2 + 3x}{\sqrt{x^4 - 16}} \le \frac{7}{2}$, in interval notation."
)


@pytest.fixture(scope="module")
def starter():
    return load_profile(None)


def test_it_is_small_credited_and_aggregated(starter):
    assert STARTER_PROFILE.stat().st_size < 10_000_000
    assert set(SOURCES.values()) <= set(starter.description.credits)
    assert len(starter.predictor.tensors()["neighbours.centres"]) <= starter.description.prompt_count / LEAST_SUPPORT


def test_tiers_place_any_model_and_say_that_it_is_assumed(start, starter):
    gateway = start(
        profile=starter, small={"tier": "small"}, medium={"like": "gemini-1.5-flash"}, large={"tier": "frontier"}
    )
    easy, hard = (
        {each["model"]: each for each in gateway.route(text).json()["candidates"]} for text in (SUM, INTEGRAL)
    )
    assert all(each["assumed"] and "not measured" in each["basis"] for each in easy.values())
    assert easy["small"]["quality"] > hard["small"]["quality"] < hard["large"]["quality"]
    assert easy["medium"]["output_tokens"] < hard["medium"]["output_tokens"]
    chosen = [gateway.route("Write a haiku about autumn", cost_weight=weight).json()["model"] for weight in (0.5, 1)]
    assert chosen == ["large", "small"]
    assert tuple(starter.description.tiers) == TIERS


@needs_shared_data
def test_the_shipped_file_is_what_the_rebuild_command_makes(starter):
    sources = [load_outcomes(SHARED / name) for name in SOURCES]
    prompts = [prompt for source in sources for prompt in source.sample(100).prompts]
    rebuilt = build_starter(sources)
    # Another processor rounds differently, which moves some prompts to other groups.
    assert np.abs(rebuilt.predictor.predict(prompts).quality - starter.predictor.predict(prompts).quality).mean() < 0.02
    assert rebuilt.description.models.keys() == starter.description.models.keys()
