"""`cli compare`: its statistics, costs, tables and figure."""

import csv
import json
import shutil

import helpers
import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from scene_support import build_scene, train_scene
from scipy import stats
from test_training_support import build_set, cli, tiny_model, train  # noqa: F401

from gtbuild import open_shards
from gtbuild_models.scoring.bootstrap import independent_units, paired_difference


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return build_set(tmp_path_factory.mktemp("photos"), train=[5, 10, 20], test=[0, 3, 7, 9, 12, 15])


@pytest.fixture(scope="module")
def runs(shards, tiny_model):  # noqa: F811
    runs = [shards.with_name(name) for name in ("short-0", "long", "short-1")]
    for run, seed, steps in zip(runs, (0, 0, 1), (2, 5, 2), strict=True):
        train(shards, run, "--seed", seed, steps=steps)
    return runs


def printed(*words):
    return json.loads(cli(*words, "--json").stdout)


def counts_file(path, shards, error):
    rows = [f"{sample.name},{sample.labelled_count + error}" for sample in open_shards(shards, "test")]
    return helpers.write(path, "\n".join(["name,count", *rows]))


@pytest.mark.parametrize("score, power", [("mae", 1), ("rmse", 2)])
def test_the_interval_is_scipys(score, power):
    random = np.random.default_rng(1)
    first = random.normal(0, 30, 150)
    second = 0.8 * first + random.normal(0, 5, 150)

    def difference(one, other, axis=-1):
        return np.subtract(*(np.mean(abs(own) ** power, axis) ** (1 / power) for own in (one, other)))

    expected = stats.bootstrap(
        (second, first), difference, paired=True, method="percentile", random_state=random
    )
    found = paired_difference(second[None], first[None], np.arange(150), score)
    assert found.value == pytest.approx(difference(second, first))
    assert found[1:] == pytest.approx(tuple(expected.confidence_interval), abs=0.1)


def test_seeds_and_videos_widen_the_interval():
    nothing = np.zeros((1, 100))
    assert paired_difference(np.repeat([[1], [3]], 100, 1), nothing, np.arange(100), "mae") == (2, 1, 3)
    assert independent_units(["a", None, "a", "a", "a", None]).tolist() == [2, 0, 2, 3, 3, 1]
    drifting = np.arange(100.0)[None]
    stills, video = (
        paired_difference(drifting, nothing, independent_units([name] * 100), "mae") for name in (None, "a")
    )
    assert video.high - video.low > 2.5 * (stills.high - stills.low)


def test_seeds_share_a_row_with_the_scores_of_evaluate(shards, runs):
    maes = [printed("evaluate", run, "--data", shards)["mae"] for run in runs]
    short, long = printed("compare", *runs, "--data", shards)["rows"]
    assert (short["name"], short["seeds"], long["name"]) == ("short-*", [0, 1], "long")
    assert (short["mae"], short["mae_sd"]) == pytest.approx((np.mean(maes[::2]), np.std(maes[::2], ddof=1)))
    assert long["mae_difference"] == pytest.approx(maes[1] - short["mae"]) and "mae_sd" not in long
    weights = 3 * 8 * 9 + 8 * 8 * 9 + 8
    assert long["parameters"] == weights + 8 + 8 + 1
    assert long["flops"] == 2 * weights * 16 * 16  # The photo is padded to 64 x 64.


def test_a_stopped_run_is_no_seed_of_a_finished_one_until_it_has_gone_on(shards, runs, tmp_path):
    def seeds_by_row():
        return [
            row["seeds"] for row in printed("compare", runs[0], tmp_path / "run", "--data", shards)["rows"]
        ]

    train(shards, tmp_path / "run", "--seed", 1, "--max-steps", 1, steps=2)
    assert seeds_by_row() == [[0], [1]]
    train(shards, tmp_path / "run", "--seed", 1, steps=2)
    assert seeds_by_row() == [[0, 1]]


def test_a_copy_is_no_second_seed(shards, runs, tmp_path):
    copy = shutil.copy(runs[0] / "model.safetensors", tmp_path / "copy.safetensors")
    _, row = printed("compare", runs[0], copy, "--data", shards)["rows"]
    assert row["mae_difference_low"] == row["mae_difference_high"] == 0
    assert "given twice" in cli("compare", runs[0], runs[0], "--data", shards, fails=True).stderr


def test_all_are_scored_on_the_photos_that_none_has_seen(shards, runs, tmp_path):
    train(build_set(tmp_path, train=[3, 30]), tmp_path / "other")
    words = (
        "compare",
        runs[0],
        tmp_path / "other",
        counts_file(tmp_path / "p.csv", shards, 2),
        "--data",
        shards,
    )
    assert "--skip-seen" in cli(*words, fails=True).stderr
    result = printed(*words, "--skip-seen")
    assert (result["images"], result["split_size"], result["rows"][2]["mae"]) == (5, 6, 2)
    cli("evaluate", runs[0], "--data", shards, "--out", tmp_path / "scores")
    rows = csv.DictReader((tmp_path / "scores/shards-test.csv").read_text().splitlines())
    errors = [abs(float(row["error"])) for row in rows if row["labelled"] != "3"]
    assert result["rows"][0]["mae"] == pytest.approx(np.mean(errors))


def test_names_stay_text_in_every_format(shards, runs, tmp_path):
    name = "=1+1|<b>*a_b*</b> [x](y) 5% & $\\input{z}$\nend"
    theirs = counts_file(tmp_path / "p.csv", shards, 2)
    words = ("compare", runs[0], theirs, "--data", shards, "--name", "ours", "--out", tmp_path / "out")
    assert "each of the 2 rows" in cli(*words, fails=True).stderr
    assert "has no cat" in cli(*words, "--name", name, "--photo", "cat", fails=True).stderr
    shown = cli(*words, "--name", name, "--photo", "img_0002", "--format", "latex").stdout
    assert r"{*}a\_b{*}" in shown and r"5\% \& \$\textbackslash{}input\{z\}\$ end & " in shown
    assert shown == (tmp_path / "out/table.tex").read_text() and shown.isascii()
    page = MarkdownIt().enable("table").render((tmp_path / "out/table.md").read_text(encoding="utf-8"))
    assert ">=1+1|&lt;b&gt;*a_b*&lt;/b&gt; [x](y) 5% &amp; $\\input{z}$ end</td>" in page
    with open(tmp_path / "out/table.csv", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["ours", f"'{name}"]
    assert (tmp_path / "out/figure.pdf").read_bytes().startswith(b"%PDF")
    width, height = Image.open(tmp_path / "out/figure.png").size
    assert width > 4 * height  # One row of four panels.


def test_multi_view_runs_and_files(tmp_path):
    scene = build_scene(tmp_path)
    run = tmp_path / "run"
    train_scene(scene, run, "--backbone", "tiny", counter_steps=1, homography_steps=1, fusion_steps=1)
    theirs = counts_file(tmp_path / "p.csv", scene, -3)
    ours, other = printed("compare", run, theirs, "--data", scene, "--out", tmp_path / "out")["rows"]
    assert ours["mae"] == printed("evaluate", run, "--data", scene)["mae"] and ours["flops"] > 0
    assert other["mae"] == 3 and (tmp_path / "out/figure.png").exists()
    unseen = cli("evaluate", run, "--data", scene, "--split", "all", "--skip-seen").stdout
    assert "2 of 8" in unseen
