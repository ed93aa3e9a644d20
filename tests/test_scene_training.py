"""`cli train`, `evaluate` and `predict` on multi-view shards."""

import csv
import json
import lzma
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import helpers
import numpy as np
import pytest
import slurm_cluster
from PIL import Image
from scene_support import MANIFEST, build_scene, train_scene, train_words
from test_training_support import TinyFinder, build_set, cli, released_layout, tiny_model, torch, train  # noqa: F401

import gtbuild
from gtbuild.shards.frames import Frame, View
from gtbuild_models.counter import Counter
from gtbuild_models.data.splits import choose_frames
from gtbuild_models.engine.checkpoint import load_checkpoint
from gtbuild_models.engine.device import pick_device
from gtbuild_models.engine.limits import Limits
from gtbuild_models.engine.reporting import Reporter
from gtbuild_models.loop import Trainer
from gtbuild_models.multiview.counter_stage import CounterStage
from gtbuild_models.multiview.network import SceneNetwork
from gtbuild_models.multiview.recipe import MultiViewRecipe
from gtbuild_models.multiview.scene_counter import SceneCounter
from gtbuild_models.multiview.stage import StageSetup
from gtbuild_models.networks import NETWORKS
from gtbuild_models.networks.light_counter import LightCounter

HOME = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return build_scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture(scope="module")
def trained(shards):
    train_scene(shards, shards.with_name("run"))
    return shards.with_name("run")


@pytest.fixture(scope="module")
def photos(shards):
    return [shards.with_name("data") / camera / "frame_0007.jpg" for camera in "abc"]


def scored(run, shards, out, *words):
    summary = json.loads(cli("evaluate", run, "--data", shards, "--out", out, "--json", *words).stdout)
    (table,) = out.glob("*.csv")
    return summary, list(csv.DictReader(table.read_text().splitlines()))


def predicted(run, *words):
    name, count = cli("predict", run, *words).stdout.split("\t")
    assert name == "scene"
    return float(count)


def weights_of(run, part=""):
    return {k: v for k, v in load_checkpoint(run / "model.safetensors").groups["model"].items() if part in k}


def test_evaluate_gives_the_baselines_and_predict_the_same_count(trained, shards, photos, tmp_path):
    summary, rows = scored(trained, shards, tmp_path / "scores")
    truth = np.array([frame.count for frame in gtbuild.open_shards(shards, "test")])
    for column, scores in {"predicted": summary, **summary["baselines"]}.items():
        errors = abs(np.array([float(row[column]) for row in rows]) - truth)
        assert [scores["mae"], scores["nae"]] == pytest.approx([errors.mean(), (errors / truth).mean()], 1e-4)
    assert list(summary["baselines"]) == ["sum", "constant", "field_of_view"]
    assert "by field of view" in cli("evaluate", trained, "--data", shards, "--out", tmp_path).stdout
    count = predicted(trained, *photos, "--out", tmp_path / "maps", "--density")
    assert count == pytest.approx(float(rows[-1]["predicted"]), abs=0.006)
    assert count == predicted(trained, *photos[::-1])
    density, weights = (
        np.stack([np.load(path) for path in sorted(tmp_path.glob(f"maps/*/*.{kind}.npy"))])
        for kind in ("density", "weights")
    )
    assert (density * weights).sum() == pytest.approx(count, abs=0.006)
    assert density.sum() == pytest.approx(float(rows[-1]["sum"]), rel=1e-5)
    assert not density[0, :, :8].any() and density[1].all()  # Camera a's region came with the run.
    assert len(list(tmp_path.glob("maps/*/*.jpg"))) == 6


def test_cameras_are_known_by_their_pictures_not_their_names(trained, photos, tmp_path):
    counter = SceneCounter.load(trained)
    darker = helpers.write(tmp_path / "a/1.png", Image.open(photos[2]).point(lambda value: value // 2))
    stranger = helpers.write(tmp_path / "b/1.png", helpers.texture(shape_hw=(90, 80)))
    known, unknown = counter.open_views([darker, stranger])
    assert (known.name, unknown.name) == ("c", "unknown")
    assert unknown.region.all() and (np.diff(unknown.distance.numpy(), axis=0) < 0).all()
    refused = cli("predict", trained, darker, stranger, fails=True)
    assert "cannot tell whom they share" in refused.stderr and not refused.stdout
    top = helpers.write(tmp_path / "top.png", Image.fromarray(np.indices((90, 80))[0] < 45))
    known, unknown = counter.open_views([darker, stranger], masks=[np.array(Image.open(top))])
    assert known.region.all() and unknown.region.sum() == 9 * 32
    assert predicted(trained, stranger, "--roi", top) < predicted(trained, stranger)
    assert predicted(trained, photos[0], "--camera", "b") > predicted(trained, photos[0])


def test_a_trained_run_counts_a_copy_once(shards, photos, tmp_path):
    train_scene(shards, tmp_path / "run", homography_steps=60, frames_per_step=1)
    copy = shutil.copy(photos[1], tmp_path)
    assert predicted(tmp_path / "run", photos[1], copy) == pytest.approx(
        predicted(tmp_path / "run", photos[1]), rel=0.15
    )


def test_mistakes_are_refused(trained, shards, photos, tmp_path):
    single, mask = build_set(tmp_path, train=[3, 4], test=[5]), photos[0].parents[1] / "roi/view1.png"
    train(single, tmp_path / "single")
    new = "--out", tmp_path / "new"
    upright = helpers.write(tmp_path / "upright.png", helpers.texture(shape_hw=(90, 60)))
    clear = helpers.write(tmp_path / "clear.png", Image.new("RGBA", (16, 9), (255, 255, 255, 0)))
    larger = shards.with_name("data") / "larger.toml"
    helpers.write(larger, MANIFEST.replace("[128, 72]", "[160, 90]").replace("frame = 6", "frame = 4"))
    helpers.run(
        "homographies",
        "--dataset",
        larger,
        "--root",
        larger.parent,
        "--out",
        tmp_path / "larger",
        "--workers",
        1,
    )
    for cause, words in {
        "both look like camera a": ("predict", trained, photos[0].parent),
        "Choose from: unknown, a, b, c": ("predict", trained, photos[0], "--camera", "d"),
        "once for each of the 3": ("predict", trained, *photos, "--camera", "a"),
        "all are known": ("predict", trained, *photos, "--roi", mask),
        "other proportions than camera a": ("predict", trained, upright, "--camera", "a"),
        "partly transparent": ("predict", trained, photos[0], "--roi", clear),
        "validated on 2 of the test frames": ("evaluate", trained, "--data", tmp_path / "larger"),
        "only with joint_steps": train_words(shards, tmp_path / "new", counter_weight=2),
        "one stage of a run": ("predict", trained / "fusion", *photos),
        "--camera does not apply": ("predict", tmp_path / "single", photos[0], "--camera", "a"),
        "is a multi-view model": ("evaluate", trained, "--data", single),
        "is a single-view model": ("evaluate", tmp_path / "single", "--data", shards),
        "validated on 5 of the train frames": ("evaluate", trained, "--data", shards, "--split", "train"),
        "--views 3 or less": ("evaluate", trained, "--data", shards, "--views", 4),
        "needs multi-view shards": ("train", "--data", single, "--model", "wscf-mvcc", *new),
        "not 'csrnet'": ("train", "--data", shards, "--model", "csrnet", *new),
        "--fold does not apply": ("train", "--data", shards, "--fold", 0, *new),
        "--labels-only": ("train", "--data", build_scene(tmp_path / "bare", "--labels-only"), *new),
        "recipe.seed was 0, now 1": (*train_words(shards, trained), "--seed", 1),
    }.items():
        assert cause in cli(*words, fails=True).stderr, cause
    assert not (tmp_path / "new").exists()


def test_scrambled_test_labels_change_no_prediction(trained, shards, tmp_path):
    def scramble(frame, points_xy):
        return np.random.default_rng(frame).uniform(0, (256, 144), (17, 2)) if frame >= 6 else points_xy

    scrambled = build_scene(tmp_path, relabel=scramble)
    train_scene(scrambled, tmp_path / "run")
    before, after = (
        scored(trained, shards, tmp_path / "a")[1],
        scored(tmp_path / "run", scrambled, tmp_path / "b")[1],
    )
    for column in ("predicted", "sum", "constant", "field_of_view"):
        assert [row[column] for row in before] == [row[column] for row in after]
    assert [row["labelled"] for row in before] != [row["labelled"] for row in after]


@pytest.mark.parametrize("weak", [True, False])
def test_only_the_full_counter_reads_head_positions(shards, tmp_path, monkeypatch, weak):
    positions = {View: ("points_xy", "density", "distance"), Frame: ("matching", "unmatched", "homographies")}
    for owner, names in positions.items():
        for name in names:
            monkeypatch.setattr(owner, name, property(lambda _: pytest.fail("read a position")))
    recipe = MultiViewRecipe(counter_steps=2, crop_px=64)
    setup = StageSetup(choose_frames(gtbuild.open_shards(shards), 0.1), recipe, pick_device("cpu"))
    trainer = Trainer(
        CounterStage(LightCounter(), setup, weak), recipe.schedule("counter"), setup.device, tmp_path, {}
    )
    if weak:
        assert (
            trainer.fit(Limits(), Reporter())["validation"]["mae"] > 0 and "loss_ranking" in trainer.rows[0]
        )
    else:
        with pytest.raises(pytest.fail.Exception, match="read a position"):
            trainer.fit(Limits(), Reporter())


def test_a_stopped_run_is_usable_and_goes_on_to_the_same_model(trained, shards, photos, tmp_path):
    run = tmp_path / "run"
    assert train_scene(shards, run, "--max-minutes", 1e-6).stdout.count("trained 1 of 3") == 3
    assert predicted(run, *photos) > 0
    resumed = train_scene(shards, run, "--max-steps", 2)
    assert "counter: from step 1" in resumed.stderr and "fusion: starts again" in resumed.stderr
    assert resumed.stdout.count("trained 2 of 3") == 3
    train_scene(shards, run)
    assert train_scene(shards, run).stderr.count("from step 3 of 3") == 3
    torch.testing.assert_close(weights_of(run), weights_of(trained), rtol=0, atol=0)


def test_the_fusion_leaves_the_other_networks_fixed(trained):
    for stage in ("counter", "homography"):
        own = {f"{stage}.{key}": value for key, value in weights_of(trained / stage).items()}
        torch.testing.assert_close(weights_of(trained, f"{stage}."), own, rtol=0, atol=0)


@pytest.mark.parametrize("model", ["wscf-mvcc", "wscf-mvcc-s"])
def test_the_joint_stage_trains_all_under_equation_6(shards, tmp_path, model):
    run = tmp_path / "run"
    train_scene(shards, run, "--model", model, joint_steps=2, homography_weight=0.0)
    for stage, changes in {"counter": True, "fusion": True, "homography": False}.items():
        before, after = weights_of(run / stage), weights_of(run)
        assert any((value != after[f"{stage}.{key}"]).any() for key, value in before.items()) == changes


def test_a_frozen_counter_counts_as_it_did(trained, shards, photos, tmp_path):
    train(build_set(tmp_path, train=[3, 4]), tmp_path / "single")
    train_scene(shards, tmp_path / "run", "--counter", tmp_path / "single", joint_steps=1)
    scene = SceneCounter.load(tmp_path / "run")
    alone = (
        Counter.load(tmp_path / "single").predict_rgb(scene.open_views(photos[1:2])[0].image.numpy()).count
    )
    assert scene.predict(photos).view_counts[1] == pytest.approx(alone, rel=1e-5)
    assert not (tmp_path / "run/counter").exists()
    assert (
        "counter was 'tiny'" in train_scene(shards, tmp_path / "run", "--counter", trained, fails=True).stderr
    )


@pytest.mark.parametrize("model", ["wscf-mvcc", "wscf-mvcc-s"])
def test_init_fine_tunes_a_counter_and_leaves_its_head_finder(shards, tmp_path, monkeypatch, model):
    monkeypatch.setitem(NETWORKS, "finder", TinyFinder)
    train(build_set(tmp_path, train=[3, 4]), start := tmp_path / "single", "--model", "finder")
    train_scene(shards, run := tmp_path / "run", "--init", start, "--model", model)
    after = weights_of(run, "counter.")
    moved = {key: (after[f"counter.{key}"] - old).abs().max() for key, old in weights_of(start).items()}
    assert moved["head.weight"] > 0 and max(moved.values()) < 0.01
    assert moved["proposal_head.weight"] == 0
    assert load_checkpoint(run / "model.safetensors").header["photos_of_counter"]
    assert "init" in train_scene(shards, run, "--model", model, fails=True).stderr


@pytest.mark.parametrize("variant", ["base", "base+dist"])
def test_table_3s_variants(trained, shards, tmp_path, variant):
    train_scene(shards, run := tmp_path / "run", "--variant", variant, "--counter", trained)
    assert bool(weights_of(run, "fusion.distance")) == (variant != "base")
    rows = [load_checkpoint(own / "fusion/state.safetensors").header["rows"][0] for own in (run, trained)]
    assert rows[0]["loss_matching"] == 0 < rows[1]["loss_matching"]
    torch.testing.assert_close(weights_of(run, "counter."), weights_of(trained, "counter."))
    assert scored(run, shards, tmp_path / "scores", "--split", "val")[0]["seen_in_training"] == []


def test_a_frozen_weak_counter_brings_its_frames_and_its_distrust_of_near_views(shards, tmp_path):
    train_scene(shards, tmp_path / "weak", "--model", "wscf-mvcc-s", "--steps", 1, val_share=0.0)
    train_scene(shards, run := tmp_path / "run", "--counter", tmp_path / "weak", "--steps", 1)
    assert SceneCounter.load(run).network.fusion.nearness_power == 0
    assert (
        "1 of the val frames" in cli("evaluate", run, "--data", shards, "--split", "val", fails=True).stderr
    )


def test_the_papers_recipe_on_the_papers_fits_at_another_stride(tmp_path):
    shards = build_scene(tmp_path, "--fit", "frame", "--stride", 8)
    train_scene(shards, tmp_path / "run", "--recipe", "paper", "--steps", 1, batch_size=1, frames_per_step=1)
    settings = json.loads((tmp_path / "run/settings.json").read_text())
    assert (settings["counter"], settings["recipe"]["homography"]) == ("vgg7", "entries")
    assert np.isfinite(scored(tmp_path / "run", shards, tmp_path / "scores", "--views", 1)[0]["mae"])


def test_validation_takes_the_last_frames_of_a_rig_and_whole_scenes_of_many(shards, tmp_path):
    split = choose_frames(gtbuild.open_shards(shards), 0.3)
    assert split.fixed_rig and [frame.name for frame in split.val] == ["frame_0004", "frame_0005"]
    draw = runpy.run_path(str(HOME / "benchmarks/drawn_sets.py"))["cvcs_scene"]
    for seed, name in enumerate(["train/a", "train/b", "val/c"]):
        draw(tmp_path / "data", 6 if seed == 2 else 2, 1, (20, 21), name=name, seed=seed)
    manifest = (HOME / "data_manifests/cvcs.toml").read_text().replace("[640, 360]", "[128, 72]")
    manifest = helpers.write(tmp_path / "small.toml", manifest.replace("test = 21", "test = 2"))
    many = tmp_path / "shards"
    helpers.run(
        "homographies", "--dataset", manifest, "--root", tmp_path / "data", "--out", many, "--workers", 1
    )
    split = choose_frames(gtbuild.open_shards(many), 0.1)
    assert [{frame.scene.name for frame in part} for part in (split.train, split.val)] == [
        {"train/a"},
        {"train/b"},
    ]
    assert "homographies by matches" in train_scene(many, tmp_path / "run").stderr
    rows = scored(tmp_path / "run", many, tmp_path / "scores", "--views", 3)[1]
    groups = gtbuild.open_shards(many, "test", views=3)
    assert [(row["views"], int(row["labelled"])) for row in rows] == [("3", frame.count) for frame in groups]


@pytest.mark.skipif(not slurm_cluster.can_isolate(), reason="torchrun needs a network namespace")
def test_two_processes_train_the_stages_like_one(shards, tmp_path):
    train_scene(shards, tmp_path / "one", "--fp32", joint_steps=1)
    torchrun = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "-m",
        "gtbuild_cli.training",
    )
    words = *train_words(shards, tmp_path / "two", joint_steps=1), "--fp32"
    result = subprocess.run(
        [*slurm_cluster.ISOLATED, *torchrun, *words], capture_output=True, text=True, timeout=200
    )
    assert result.stdout.count("trained 3 of 3") == 3, result.stderr
    for stage in ("homography", "counter", "fusion", "joint"):
        one, two = (
            load_checkpoint(tmp_path / n / stage / "state.safetensors").header["rows"] for n in ("one", "two")
        )
        assert two[-1] | {"minutes": 0} == pytest.approx(one[-1] | {"minutes": 0}, rel=0.02)


def test_a_released_model_still_counts(photos, tmp_path):
    """Its homography network is all zeros but for one matrix, which keeps the file small."""
    released = HOME / "tests/checkpoint_v1"
    model = helpers.write(
        tmp_path / "model", lzma.decompress((released / "scene.safetensors.xz").read_bytes())
    )
    expected = json.loads((released / "expected.json").read_text())
    assert predicted(model, *photos) == pytest.approx(expected["scene_count"], rel=0.01)
    for name, layout in expected["scene_layouts"].items():
        counter, homography, variant = name.split()
        recipe = {"homography": homography, "variant": variant, "nearness_power": 0}
        with torch.device("meta"):
            network = SceneNetwork({"counter": counter, "recipe": recipe})
        assert released_layout(network, "backbone.resnet." if counter == "cltr" else "backbone.") == layout, (
            name
        )


def test_multiviewx(shared_data, tmp_path):
    root, shards = shared_data / "MultiviewX", tmp_path / "shards"
    helpers.run("homographies", "--dataset", "multiviewX", "--root", root, "--out", shards, "--workers", 1)
    train_scene(shards, tmp_path / "run", "--steps", 1, frames_per_step=1)
    summary, (row,) = scored(tmp_path / "run", shards, tmp_path / "scores")
    result = cli(
        "predict", tmp_path / "run", *(sorted(own.iterdir())[-1] for own in sorted(root.glob("Image*/C?")))
    )
    assert summary["frames"] == 1 and result.stdout == f"scene\t{float(row['predicted']):.2f}\n"
    assert [line.split("camera ")[1][:2] for line in result.stderr.splitlines()] == [
        f"C{n}" for n in range(1, 7)
    ]


def test_training_lowers_the_scenes_error(trained, shards, tmp_path):
    train_scene(shards, tmp_path / "run", homography_steps=30, counter_steps=60, frames_per_step=1)
    before = scored(trained, shards, tmp_path / "before")[0]
    after = scored(tmp_path / "run", shards, tmp_path / "after")[0]
    assert after["mae"] < 0.5 * before["mae"] and after["mae"] < 0.5 * after["baselines"]["sum"]["mae"]


def test_a_rig_of_mixed_proportions_is_predicted_as_it_was_trained(shards, tmp_path):
    data = tmp_path / "data"
    rows = ["camera,frame,id,x,y"]
    for number, frame in enumerate(gtbuild.open_shards(shards)):
        for view, size_wh in zip(frame.views, [(128, 72), (128, 72), (96, 96)], strict=True):
            helpers.write(data / f"{view.camera}/{number}.png", Image.fromarray(view.image).resize(size_wh))
            points_xy = view.points_xy * size_wh / (128, 72)
            rows += [
                f"{view.camera},{number},{person},{x},{y}"
                for person, (x, y) in zip(view.person_ids, points_xy, strict=True)
            ]
    helpers.write(data / "labels.csv", "\n".join(rows))
    mixed = tmp_path / "shards"
    helpers.run("homographies", "--dataset", "custom", "--root", data, "--out", mixed, "--workers", 1)
    train_scene(mixed, tmp_path / "run", "--steps", 1, frames_per_step=1)
    last = scored(tmp_path / "run", mixed, tmp_path / "scores")[1][-1]
    for names in ([], ["--camera", "a", "--camera", "b", "--camera", "c"]):
        count = predicted(tmp_path / "run", *sorted(data.glob("?/7.png")), *names)
        assert count == pytest.approx(float(last["predicted"]), abs=0.006)


def test_unknown_cameras_that_share_nobody_are_refused(trained, photos, tmp_path):
    settings = SceneCounter.load(trained).header["settings"]
    settings["recipe"]["homography"] = "matches"
    counter = replace(
        SceneCounter.load(trained), network=SceneNetwork(settings), header={"settings": settings}
    )
    with pytest.raises(gtbuild.GtbuildError, match="groups of photos: 1; 2"):
        counter.count(counter.open_views(photos[:2], ["unknown", "unknown"]))


def test_the_photos_of_a_frozen_counter_are_checked_against_the_test_frames(shards, photos, tmp_path):
    build_set(tmp_path, train=[3, 4])
    helpers.write(tmp_path / "data/Train/img_0001.jpg", Image.open(photos[1]).resize((192, 108)))
    helpers.write(tmp_path / "data/Train/img_0002.jpg", Image.open(photos[1].with_name("frame_0002.jpg")))
    train(build_set(tmp_path, "--overwrite"), tmp_path / "single", val_share=0.0)
    train_scene(shards, tmp_path / "run", "--counter", tmp_path / "single", "--steps", 1)
    message = cli("evaluate", tmp_path / "run", "--data", shards, fails=True).stderr
    assert "1 of the test frames" in message and "(frame_0007)" in message
