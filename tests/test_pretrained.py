"""The ready model, as it is shipped."""

import json

import helpers
import numpy as np
import pytest
from scipy.io import loadmat
from test_training_support import build_set, cli

from gtbuild_models.counter import Counter
from gtbuild_models.engine.run_folder import PRETRAINED_FILE


@pytest.fixture(scope="module")
def counter():
    return Counter.load("pretrained")


def test_it_is_small():
    assert PRETRAINED_FILE.stat().st_size <= 12e6


def test_it_finds_nobody_in_flat_and_noisy_frames(counter):
    noise = np.random.default_rng(2).integers(0, 256, (480, 640, 3), np.uint8)
    for rgb in (np.zeros_like(noise), np.full_like(noise, 255), noise):
        assert counter.predict_rgb(rgb).count < 1


def test_it_counts_a_camera_that_it_has_never_seen(counter, shared_data):
    counts = loadmat(shared_data / "Mall/mall_gt.mat")["count"].ravel()
    frames = sorted((shared_data / "Mall/frames").glob("*.jpg"))
    errors = [counter.predict(frames[index]).count - counts[index] for index in range(0, 40, 5)]
    assert np.abs(errors).mean() < 7  # A guard against damage, on frames of about 35 people.


def test_its_name_works_in_commands(counter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photo = helpers.write(tmp_path / "a.png", helpers.texture())
    printed = cli("predict", "pretrained", photo).stdout.split()[-1]
    assert float(printed) == pytest.approx(counter.predict(photo).count, abs=0.01)

    shards = build_set(tmp_path, train=[5, 10, 20], test=[15])
    said = cli("train", "--data", shards, "--out", "tuned", "--init", "pretrained", "--steps", 1).stderr
    assert "sizenet-small on" in said and "the starting model" in said
    assert json.loads(cli("evaluate", "tuned", "--data", shards, "--json").stdout)["images"] == 1
