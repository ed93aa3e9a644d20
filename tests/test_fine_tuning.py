"""`cli train --init`, and `--data` given several times."""

import json

import pytest
from test_training_support import build_set, cli, tiny_model, torch, train  # noqa: F401

from gtbuild_models.counter import Counter


def named_set(folder, name, *options, **splits):
    return build_set(folder / f"{name}-source", *options, **splits).rename(folder / name)


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """The photo with 20 heads trains in the first set, and tests in the second."""
    folder = tmp_path_factory.mktemp("sets")
    first = named_set(folder, "first", train=[5, 10, 20], test=[15])
    second = named_set(folder, "second", train=[30, 40, 50], test=[20])
    return first, second


def test_several_sets_keep_each_others_test_photos_out(sets, tmp_path):
    first, second = sets
    said = train(first, tmp_path / "run", "--data", second, val_share=0.4).stderr
    assert "3 training and 2 validation" in said and "another split: first/Train/img_0003.jpg" in said
    for shards in sets:
        for split in ("val", "test"):
            scored = cli("evaluate", tmp_path / "run", "--data", shards, "--split", split, "--json")
            assert json.loads(scored.stdout)["images"] == 1
        refused = cli("evaluate", tmp_path / "run", "--data", shards, "--split", "train", fails=True)
        assert "was trained or validated on" in refused.stderr


def test_sets_that_do_not_fit_together(sets, tmp_path):
    other = named_set(tmp_path, "other", "--sigma", 4, train=[7])
    assert "another --sigma" in train(sets[0], tmp_path / "run", "--data", other, fails=True).stderr
    assert "has this name too" in train(sets[0], tmp_path / "run", "--data", sets[0], fails=True).stderr


def test_fine_tuning_starts_from_the_weights_and_compares(sets, tmp_path):
    first, second = sets
    train(first, tmp_path / "start", seed=5)
    said = train(second, tmp_path / "run", "--init", tmp_path / "start", head_lr=0.0).stderr
    start, tuned = (Counter.load(tmp_path / name) for name in ("start", "run"))
    torch.testing.assert_close(tuned.network.state_dict(), start.network.state_dict())
    mae = tuned.header["validation"]["mae"]
    assert (
        f"1 validation photo(s): this model {mae:.1f}, guessing the mean 0.0, the starting model {mae:.1f}"
        in said
    )


def test_the_leak_check_follows_the_ancestors(sets, tmp_path):
    first, second = sets
    train(first, tmp_path / "grandparent", val_share=0.0)
    train(second, tmp_path / "parent", "--init", tmp_path / "grandparent")
    train(second, tmp_path / "child", "--init", tmp_path / "parent")
    assert (
        "was trained or validated on 1"
        in cli("evaluate", tmp_path / "child", "--data", second, fails=True).stderr
    )
    again = train(first, tmp_path / "again", "--init", tmp_path / "child")
    assert "3 training and 0 validation" in again.stderr


def test_another_start_or_network_is_refused(sets, tmp_path):
    for seed in (0, 1):
        train(sets[0], tmp_path / f"start-{seed}", seed=seed)
    train(sets[1], tmp_path / "run", "--init", tmp_path / "start-0", "--max-steps", 2)
    assert "init was" in train(sets[1], tmp_path / "run", "--init", tmp_path / "start-1", fails=True).stderr
    refused = train(
        sets[1], tmp_path / "new", "--init", tmp_path / "start-0", "--model", "csrnet", fails=True
    )
    assert "--model csrnet does not apply to the tiny" in refused.stderr
