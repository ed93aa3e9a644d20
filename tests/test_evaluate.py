"""`cli evaluate` and its metrics."""

import csv
import json

import helpers
import numpy as np
import pytest
from test_training_support import build_set, build_shards, cli, has_curve, tiny_model, train  # noqa: F401

from gtbuild import density_map, open_shards
from gtbuild.shards.copies import PhotoIdentity
from gtbuild_models.counter import Counter
from gtbuild_models.data.leaks import find_seen
from gtbuild_models.engine import run_folder
from gtbuild_models.metrics import count_errors, errors_by_crowd_size, game


def scores(run, shards, *words):
    return json.loads(cli("evaluate", run, "--data", shards, "--json", *words).stdout)


def table(run, split="test"):
    return list(csv.DictReader((run / "evaluation" / f"shards-{split}.csv").open()))


def test_known_errors():
    assert count_errors([13, 16, 5], [10, 20, 0]) == pytest.approx(
        {"mae": 4, "rmse": (50 / 3) ** 0.5, "nae": 0.25, "bias": 4 / 3}
    )
    assert count_errors([1], [0])["nae"] is None
    pairs = [(1, 0), (90, 100), (100, 101), (6000, 6003)]
    rows = errors_by_crowd_size([{"predicted": guess, "labelled": count} for guess, count in pairs])
    assert {row["heads"]: row["mae"] for row in rows} == {"0": 1, "1-100": 10, "101-500": 1, "5001+": 3}


def test_game_sees_a_head_in_the_wrong_cell():
    density, truth_xy = density_map([[6, 6]], 0.3, (79, 161), 4), np.array([[50.0, 6.0]])
    assert [game(density, 4, (79, 161), truth_xy, level) for level in (1, 2, 3)] == pytest.approx([0, 2, 2])


def test_scores_use_labelled_counts_and_survive_empty_photos(tmp_path):
    build_set(tmp_path, train=[5, 10], test=[0, 3])
    points = np.array([[5.0, 5], [9, 9], [20, 20], [500, 5]])  # The last is dropped from the maps.
    helpers.write(tmp_path / "data/Test/img_0002_ann.mat", {"annPoints": points})
    shards, run = build_shards(tmp_path, "--dataset", "qnrf"), tmp_path / "run"
    train(shards, run)
    result, (empty, crowd) = scores(run, shards), (float(row["predicted"]) for row in table(run))
    assert open_shards(shards, "test")[1].count == 3
    assert result["mae"] == pytest.approx((empty + abs(crowd - 4)) / 2, abs=1e-4)
    assert result["nae"] == pytest.approx(abs(crowd - 4) / 4, abs=1e-4)
    assert has_curve(run / "evaluation/shards-test.png")
    assert "GAME(1-3)" in cli("evaluate", run, "--data", shards).stdout


@pytest.mark.parametrize("resizing", [(), ("--max-long-side", 50), ("--short-side", "90,200")])
def test_validation_evaluate_and_predict_give_one_count(tmp_path, resizing):
    shards, run = build_set(tmp_path, *resizing, train=[5, 10]), tmp_path / "run"
    train(shards, run, validations=1)
    counter = Counter.load(run)
    assert scores(run, shards, "--split", "val")["bias"] == counter.header["validation"]["bias"]
    (row,) = table(run, "val")
    assert counter.predict(tmp_path / "data" / row["name"]).count == pytest.approx(float(row["predicted"]))


def test_photos_that_the_run_learned_from_are_refused_under_any_name(tmp_path):
    shards, run = build_set(tmp_path / "a", train=[5, 10, 20]), tmp_path / "run"
    train(shards, run)
    assert "has no test photos" in cli("evaluate", run, "--data", shards, fails=True).stderr
    assert "2 of the train" in cli("evaluate", run, "--data", shards, "--split", "train", fails=True).stderr
    other = build_set(tmp_path / "b", shape_hw=(96, 128), test=[7, 20, 10])
    assert (
        "(Test/img_0002.jpg, Test/img_0003.jpg)" in cli("evaluate", run, "--data", other, fails=True).stderr
    )
    assert len(scores(run, other, "--allow-seen")["seen_in_training"]) == 2


def test_copies_kept_by_the_official_split_are_named_beside_the_score(tmp_path):
    shards = build_set(tmp_path, train=[5, 10, 20], test=[7, 20])
    assert "Train/img_0003.jpg" in train(shards, tmp_path / "clean").stderr
    assert scores(tmp_path / "clean", shards)["seen_in_training"] == []
    train(shards, tmp_path / "official", "--official-split")
    assert (
        "seen in training: Test/img_0002.jpg"
        in cli("evaluate", tmp_path / "official", "--data", shards).stdout
    )


def test_cross_validation_scores_each_photo_once_by_the_model_that_never_saw_it(tmp_path):
    shards, run = build_set(tmp_path, dataset="ucfcc50", train=range(1, 11)), tmp_path / "run"
    assert "0, 1, 2, 3, 4, all" in train(shards, run, "--fold", 5, fails=True).stderr
    train(shards, run, "--fold", 3, steps=1)
    assert "1 of 5 folds" in cli("evaluate", run, "--data", shards).stderr
    assert [row["name"] for row in table(run)] == ["4.jpg", "9.jpg"]
    train(shards, run, "--fold", "all", steps=1)
    result = scores(run, shards)
    assert sorted(int(row["labelled"]) for row in table(run)) == list(range(1, 11))
    assert result["mae"] == pytest.approx(np.mean([fold["mae"] for fold in result["folds"]]))
    assert "for each fold" in cli("predict", run, tmp_path / "data", fails=True).stderr


def test_the_validation_photos_are_found_in_shards_of_another_scale(tmp_path):
    shards = build_set(tmp_path, shape_hw=(601, 803), train=range(3, 13))
    train(shards, tmp_path / "run", val_share=0.5)
    other = build_shards(tmp_path, "--dataset", "qnrf", "--scale", "mrf", "--overwrite")
    scores = cli("evaluate", tmp_path / "run", "--data", other, "--split", "val", "--json")
    assert json.loads(scores.stdout)["images"] == 5


def test_folds_of_different_runs_are_not_pooled(tmp_path):
    shards = build_set(tmp_path, dataset="ucfcc50", train=range(3, 8))
    for fold in (0, 1):
        train(shards, tmp_path / "run", "--fold", fold, "--seed", fold)
    assert "seed was 0, now 1" in cli("evaluate", tmp_path / "run", "--data", shards, fails=True).stderr


def test_many_like_frames_are_never_the_validation_set(tmp_path):
    output = train(build_set(tmp_path, train=[3, *[5] * 20, 9]), tmp_path / "run").stderr
    assert "21 training and 1 validation" in output


def test_frames_of_a_fixed_camera_train_and_score_on_blocks_of_time(shared_data, tmp_path):
    shards, run = tmp_path / "shards", tmp_path / "run"
    words = ("--dataset", "mall", "--root", shared_data / "Mall", "--scale", "knn", "--workers", 1)
    helpers.run("scale-maps", *words, "--out", shards, "--max-long-side", 160)
    train(shards, run, steps=1)
    samples = Counter.load(run).header["samples"]
    assert [*samples["train"], *samples["val"]] == [frame.name for frame in open_shards(shards, "train")]
    assert scores(run, shards, "--split", "val")["seen_in_training"] == []
    assert len(scores(run, shards, "--split", "train", "--allow-seen")["seen_in_training"]) == len(
        samples["train"]
    )


def test_frames_of_one_sequence_are_not_copies_but_a_resaved_frame_is():
    def frame(number, file_hash, sequence):
        return PhotoIdentity((1 << number).to_bytes(32), file_hash, sequence)

    frames = [frame(number, f"file {number}", "gate") for number in range(4)]
    assert find_seen(frames, frames[:2]) == {0, 1}
    assert find_seen(frames, [frame(1, "file 1", "renamed")]) == {1}
    assert find_seen(frames, [frame(2, "resaved", "gate")]) == {2}
    assert find_seen(frames, [frame(3, "resaved", None)]) == {3}


def test_a_run_is_scored_on_other_sets_without_the_photos_that_it_has_seen(tmp_path):
    run = tmp_path / "run"
    train(build_set(tmp_path / "a", train=[5, 10, 20]), run)
    folds = build_set(tmp_path / "b", dataset="ucfcc50", train=range(1, 11))
    assert "2 of the test photos" in cli("evaluate", run, "--data", folds, fails=True).stderr
    assert "8 of 10" in cli("evaluate", run, "--data", folds, "--skip-seen").stdout.splitlines()[1]
    result = scores(run, folds, "--skip-seen")
    assert (result["skipped_as_seen"], result["folds"]) == (["5.jpg", "10.jpg"], [])
    assert sorted(int(row["labelled"]) for row in table(run, "test-unseen")) == [1, 2, 3, 4, 6, 7, 8, 9]
    unsplit = scores(run, build_set(tmp_path / "c", train=[3, 4]))
    assert (unsplit["split"], unsplit["images"]) == ("all", 2)
    own = ("--data", tmp_path / "a/shards", "--split", "all", "--skip-seen")
    assert "on all 3 photos" in cli("evaluate", run, *own, fails=True).stderr


def test_the_note_on_resizing_needs_a_photo_that_would_differ(tmp_path):
    run = tmp_path / "run"
    train(build_set(tmp_path / "a", "--max-long-side", 100, train=[5, 10]), run)
    for side, expected in [(500, False), (50, True)]:
        other = build_set(tmp_path / str(side), "--max-long-side", side, test=[7])
        assert ("resized otherwise" in cli("evaluate", run, "--data", other).stderr) == expected


def test_the_ready_model_is_scored_without_a_write(tmp_path, monkeypatch):
    shards = build_set(tmp_path, train=[5, 10], test=[7])
    train(shards, tmp_path / "package")
    monkeypatch.setattr(run_folder, "PRETRAINED_FILE", tmp_path / "package/model.safetensors")
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    for name in ("pretrained", run_folder.PRETRAINED_FILE):
        assert "Give --out" in cli("evaluate", name, "--data", shards).stderr
    assert set(tmp_path.rglob("*")) == before
    cli("evaluate", "pretrained", "--data", shards, "--out", "scores")
    assert (tmp_path / "scores/shards-test.png").exists()
