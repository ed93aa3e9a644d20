"""Rows of interfaces.py: training steps, `cli evaluate` and `cli predict`, on the CPU."""

from functools import partial

import torch
from interfaces import command, seconds, start_up
from time_ground_truth import data_sets

import gtbuild
from gtbuild_models.counter import Counter
from gtbuild_models.data.splits import choose_frames, choose_split
from gtbuild_models.engine.device import keep_freed_memory
from gtbuild_models.loop import Trainer
from gtbuild_models.multiview.counter_stage import CounterStage
from gtbuild_models.multiview.fusion_stage import FusionStage
from gtbuild_models.multiview.homography_stage import HomographyStage
from gtbuild_models.multiview.network import MapCache
from gtbuild_models.multiview.recipe import FULL, RECIPES, WEAK
from gtbuild_models.multiview.scene_counter import SceneCounter
from gtbuild_models.multiview.stage import StageSetup
from gtbuild_models.single_view.recipe import SingleViewRecipe
from gtbuild_models.single_view.train import CountingTask

STEPS = 10
cli = partial(command, "cli")


def forward(device, networks, shape_hw):
    """The bare forward pass on one picture."""
    image = device.images(torch.zeros(1, *shape_hw, 3, dtype=torch.uint8))
    with torch.inference_mode(), device.autocast():
        return min(seconds(lambda: [network(image) for network in networks]) for _warm in range(2))


def step_row(name, task, schedule, device, folder):
    """Whole steps with their loading, against forward and backward passes on batches that are at hand."""
    trainer = Trainer(task, schedule, device, folder, {})
    batches = task.batches(0)
    ready = [next(batches) for _ in range(STEPS)]

    def passes():
        for batch in ready:
            with device.autocast():
                loss = task.step(batch).losses["loss"]
            loss.backward()

    passes()
    floor = seconds(passes)
    whole = seconds(lambda: [trainer.train_step(next(batches)) for _ in range(STEPS)])
    return f"A step of {name}", "both passes", whole / STEPS, floor / STEPS


def rows(scratch, size):
    keep_freed_memory()
    photos, single, scenes, multi = data_sets(scratch, size)
    config = scratch / "quick.toml"
    start = start_up("torch", "cv2", "h5py")
    runs = scratch / "runs"
    config.write_text('backbone_weights = "none"\nval_share = 0.0')
    for shards, model in ((single, "mbttbf-scfb"), (multi, FULL)):
        options = ("--model", model, "--config", config, "--max-steps", 1)
        cli("train", "--data", shards, "--out", runs / shards.name, *options)()
    counter = Counter.load(runs / "single", "cpu")
    scene = SceneCounter.load(runs / "multi", "cpu")
    device = counter.device
    tests = sorted(photos.glob("test/images/*.jpg"))
    photo = forward(device, [counter.network], gtbuild.open_shards(single)[0].shape_hw)
    view = forward(device, [scene.network.counter, scene.network.homography], (384, 640))
    out = ("--out", scratch / "predictions")
    moment = sorted(scenes.glob("val/*/0/jpgs/*.jpg"))
    groups = gtbuild.open_shards(multi, "test")
    views = len({own.name for frame in groups for own in frame.views})
    for name, words, floor in (
        ("`evaluate`, photos", ("evaluate", runs / "single", "--data", single), len(tests) * photo),
        ("`evaluate`, views", ("evaluate", runs / "multi", "--data", multi), views * view),
        ("`predict`, a folder", ("predict", runs / "single", tests[0].parent), len(tests) * photo),
        (
            "`predict --out`, a folder",
            ("predict", runs / "single", tests[0].parent, *out),
            len(tests) * photo,
        ),
    ):
        yield name, "forward", seconds(cli(*words, "--device", "cpu")), start + floor
    if size == "small":
        yield (
            "`predict`, one photo",
            "forward",
            seconds(cli("predict", runs / "single", tests[0])),
            start + photo,
        )
        yield (
            "`predict --out`, a scene",
            "forward",
            seconds(cli("predict", runs / "multi", *moment, *out)),
            start + 6 * view,
        )
        yield "`Counter.predict`", "forward", seconds(lambda: counter.predict(tests[0])), photo
        yield "`SceneCounter.predict`", "forward", seconds(lambda: scene.predict(moment)), 6 * view
    yield from step_rows(counter, scene, single, multi, scratch)


def step_rows(counter, scene, single, multi, scratch):
    device = counter.device
    recipe = SingleViewRecipe(steps=1000)
    network = scene.network
    counter.network.backbone.freeze(recipe.frozen_blocks)
    task = CountingTask(
        counter.network, choose_split(gtbuild.open_shards(single), 0, None, True), recipe, device, 0
    )
    yield step_row("MBTTBF-SCFB", task, recipe, device, scratch)
    frames = choose_frames(gtbuild.open_shards(multi), 0)
    full, weak = (StageSetup(frames, RECIPES[model]["default"], device) for model in (FULL, WEAK))
    for name, stage, task in (
        ("the fusion", "fusion", FusionStage(network, full, MapCache(network, device))),
        ("the homography network", "homography", HomographyStage(network.homography, full)),
        ("the full counter", "counter", CounterStage(network.counter, full, weak=False)),
        ("the weak counter", "counter", CounterStage(network.counter, weak, weak=True)),
    ):
        yield step_row(name, task, full.recipe.schedule(stage), device, scratch)
