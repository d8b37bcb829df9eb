"""knn, roberta and the two-model routers, on a tiny encoder that is made here."""

import asyncio
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from tokenizers import Tokenizer

from app.gateway.estimator import Estimator
from config.errors import InputError
from config.training import TrainingOptions
from models.arrays import unpack_text
from models.encoders.checkpoints import keep_both_ends, unpacked_checkpoint
from models.encoders.sentence import EmbeddingStore
from models.encoders.token_table import base_table
from models.profile import train_profile
from models.profile_file import load_profile, save_profile
from routers.evaluation.cross_validation import cross_validate
from routers.evaluation.summary import summarise
from routers.router import Router
from tests.support.data import EASY, HARD, made_up_outcomes

transformers = pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    folder = tmp_path_factory.mktemp("encoder")
    tokenizer = Tokenizer.from_str(unpack_text(base_table().tensors["tokenizer"]))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(folder)
    size = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(**size, max_position_embeddings=64)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("method", ["knn", "roberta"])
def test_a_method_trains_and_serves_from_its_profile_alone(method, encoder, tmp_path, start):
    copy = shutil.copytree(encoder, tmp_path / "encoder")
    options = TrainingOptions(encoder=str(copy), epochs=12)
    outcomes = made_up_outcomes()
    outcomes.scores[::7, 1] = np.nan
    save_profile(train_profile(outcomes, method, options), tmp_path / "p")
    shutil.rmtree(copy)

    profile = load_profile(tmp_path / "p")
    quality, output_tokens, *_ = profile.predictor.predict([EASY, HARD, ""])
    assert quality[0, 0] > 0.7 > 0.35 > quality[1, 0]
    assert output_tokens[1, 0] > 4 * output_tokens[0, 0]
    gateway = start(profile=profile)
    assert [gateway.chat(cost_weight=weight).json()["model"] for weight in (0, 1)] == ["large", "small"]
    assert gateway.chat().headers["x-carrot-reason"] == "ranked"


def test_knn_over_an_embeddings_endpoint_matches_brute_force(upstream, monkeypatch, tmp_path):
    monkeypatch.setenv("EMBED_API_KEY", "embed-secret")
    options = TrainingOptions("their-embedder", upstream.url, "EMBED_API_KEY", tmp_path / "cache")
    outcomes = made_up_outcomes(200)
    outcomes = replace(outcomes, prompts=[p + " q" * (i % 9) + " z" * (i // 9) for i, p in enumerate(outcomes.prompts)])
    save_profile(train_profile(outcomes, "knn", options), tmp_path / "p")
    assert b"embed-secret" not in (tmp_path / "p").read_bytes()
    assert (upstream.calls[0].headers["authorization"], upstream.calls[0].body["model"]) == (
        "Bearer embed-secret",
        "their-embedder",
    )

    upstream.reset()
    vectors = EmbeddingStore(options).embed(outcomes.prompts)
    assert upstream.calls == [], "the cache should have had them"

    predictor = load_profile(tmp_path / "p").predictor
    k = predictor.tensors()["memory.k"][0]
    nearest = np.argsort(-vectors @ vectors[5])[:k]
    np.testing.assert_allclose(
        predictor.predict([outcomes.prompts[5]]).quality[0], outcomes.scores[nearest].mean(axis=0), atol=1e-5
    )
    assert k >= 8, "cross-validation should see that these scores are noisy"


def test_two_model_routers_learn_who_needs_the_strong_model(encoder):
    outcomes = made_up_outcomes(300).of_models([0, 2])
    methods = ["routellm-mf", "routellm-classifier", "routellm-finetuned", "rorf"]
    sweeps = cross_validate(outcomes, methods, TrainingOptions(encoder=str(encoder), epochs=2, frozen_layers=1))
    for method in summarise(outcomes, sweeps).methods:
        assert method.two_models["apgr"] > 0.65, method.method
        assert method.two_models["cpt80"] < 0.55, method.method


def test_a_slow_encoder_runs_off_the_loop_in_batches(profile):
    batches, started, release = [], threading.Event(), threading.Event()

    class Slow:
        slow = True

        def predict(self, texts):
            batches.append(len(texts))
            started.set()
            release.wait(60)
            return profile.predictor.predict(texts)

    async def ask():
        estimator = Estimator(Router(replace(profile, predictor=Slow())))
        first = asyncio.create_task(estimator.estimate(EASY))
        await asyncio.to_thread(started.wait)
        others = asyncio.gather(*(estimator.estimate(text) for text in (HARD, EASY, HARD)))
        await asyncio.sleep(0)
        release.set()
        return [await first, *await others]

    assert [estimate.quality[0] > 0.5 for estimate in asyncio.run(ask())] == [True, False, True, False]
    assert batches == [1, 3]


def test_a_long_prompt_keeps_its_closing_question(encoder):
    text = keep_both_ends(transformers.AutoTokenizer.from_pretrained(encoder), "First. " + "word " * 10**5 + "Why?", 8)
    assert text == "First. word word word word Why?"


@pytest.mark.parametrize("name", ["../escape.json", "weights.bin"])
def test_a_profile_cannot_plant_files(name):
    with pytest.raises(InputError, match="no encoder needs"), unpacked_checkpoint({name: np.zeros(1, np.uint8)}):
        pass
