from pathlib import Path

import numpy as np
import pytest

from config.errors import InputError
from models import profile_file
from models.profile import train_profile
from models.profile_file import load_profile, save_profile
from tests.support.data import EASY, HARD, made_up_outcomes


def test_a_saved_profile_predicts_the_same_and_holds_no_prompt(profile_path):
    profile, loaded = train_profile(made_up_outcomes()), load_profile(profile_path)
    assert loaded.description == profile.description
    for before, after in zip(
        profile.predictor.predict([EASY, HARD]), loaded.predictor.predict([EASY, HARD]), strict=True
    ):
        np.testing.assert_allclose(before, after, rtol=1e-4, atol=1e-5)
    assert b"admits a smooth" not in profile_path.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"models: []\n",
        lambda content: content[:-1000],
        lambda content: content[:-5] + bytes([content[-5] ^ 1]) + content[-4:],
        lambda content: content.replace(b"medium", b"mediun", 1),
        lambda content: content.replace(b'"F32"', b'"I32"', 1),
    ],
)
def test_damage_is_named(profile_path, tmp_path, damage):
    path = tmp_path / "damaged.profile"
    path.write_bytes(damage(profile_path.read_bytes()))
    with pytest.raises(InputError, match=r"damaged\.profile is damaged"):
        load_profile(path)


def test_a_later_format_asks_for_an_upgrade(profile_path, monkeypatch):
    monkeypatch.setattr(profile_file, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="upgrade"):
        load_profile(profile_path)


def test_a_failed_write_leaves_the_old_file(profile, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "team.profile"
    path.write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(InputError, match="No space left"):
        save_profile(profile, path)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("team.profile", b"old")]
