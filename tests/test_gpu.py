"""Every command on a second device: a pretend one everywhere, and CUDA where there is one.

On a machine with a GPU: pytest tests/test_gpu.py -k cuda
"""

import json
from contextlib import ExitStack, contextmanager

import pytest
from scene_support import build_scene, train_scene
from test_training_support import build_set, cli, tiny_model, torch, train  # noqa: F401

from gtbuild_models import counter
from gtbuild_models.engine import device as devices
from gtbuild_models.engine.device import Device
from gtbuild_models.loop import Trainer
from gtbuild_models.multiview import scene_counter, view_weights
from gtbuild_models.single_view.train import CountingTask

import pretend_gpu  # isort: skip (it needs torch)

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["pretend", pytest.param("cuda", marks=needs_cuda)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return build_set(tmp_path_factory.mktemp("set"), train=[5, 10, 20, 40], test=[15])


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return build_scene(tmp_path_factory.mktemp("scene"))


@contextmanager
def running_on(name):
    """Commands use this device. Yields a list of each time that a training step made the host wait."""
    waits = []
    train_step = Trainer.train_step
    gpu = pretend_gpu.PretendGpu()

    def pretend_step(trainer, batch):
        gpu.syncs.clear()
        numbers = train_step(trainer, batch)
        assert pretend_gpu.is_tagged(numbers["loss"])
        waits.extend(gpu.syncs)
        return numbers

    def cuda_step(trainer, batch):
        torch.cuda.set_sync_debug_mode("error")
        try:
            numbers = train_step(trainer, batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert numbers["loss"].is_cuda
        return numbers

    with pytest.MonkeyPatch.context() as patch, ExitStack() as modes:
        patch.setattr(Trainer, "train_step", cuda_step if name == "cuda" else pretend_step)
        if name == "pretend":
            for module in (devices, counter, scene_counter):
                patch.setattr(module, "pick_device", lambda *_: Device(pretend_gpu.PRETEND, torch.float32))
            modes.enter_context(gpu)
            modes.enter_context(gpu.python_calls)
        yield waits


def counts(run, shards, images, *words):
    """The test MAE, and the first count that `predict` prints."""
    scores = json.loads(cli("evaluate", run, "--data", shards, "--json", *words).stdout)
    printed = cli("predict", run, *images, "--out", run / "maps", *words).stdout
    return scores["mae"], float(printed.split()[1])


@pytest.mark.parametrize("device", DEVICES)
def test_single_view_commands(photos, tmp_path, device):
    run = tmp_path / "run"
    images = [photos.with_name("data") / "Test"]
    words = ["--model", "mbttbf-scfb", "--backbone", "test_efficientnet", "--steps", 2]
    if device == "cuda":
        words = ["--model", "mbttbf-scfb", "--steps", 6, "--workers", 2]
    with running_on(device) as waits:
        train(photos, run, *words, "--max-steps", 1, validations=1)
        assert "from step 1" in train(photos, run, *words, validations=1).stderr
        on_device = counts(run, photos, images)
    assert waits == []
    assert on_device == pytest.approx(counts(run, photos, images, "--device", "cpu"), rel=0.05, abs=0.1)


@pytest.mark.parametrize("device", DEVICES)
def test_multi_view_commands(scenes, tmp_path, device):
    run = tmp_path / "run"
    images = sorted(scenes.with_name("data").glob("?/frame_0007.jpg"))
    words = ["--steps", 2, "--workers", 2 if device == "cuda" else 0]
    with running_on(device) as waits:
        train_scene(scenes, run, *words, "--max-steps", 1, frames_per_step=1)
        assert "counter: from step 1" in train_scene(scenes, run, *words, frames_per_step=1).stderr
        on_device = counts(run, scenes, images)
    assert waits == []
    assert on_device == pytest.approx(counts(run, scenes, images, "--device", "cpu"), rel=0.05, abs=1)


@pytest.mark.parametrize("device", DEVICES)
def test_the_weak_counter_and_the_joint_stage(scenes, tmp_path, device):
    words = ["--model", "wscf-mvcc-s", "--steps", 1, "--workers", 0]
    settings = {"homography": '"entries"', "joint_steps": 1, "frames_per_step": 1, "val_share": 0.0}
    with running_on(device) as waits:
        assert "joint: trained 1 of 1" in train_scene(scenes, tmp_path / "run", *words, **settings).stdout
    assert waits == []


def test_head_matching_waits_once_for_each_frame_of_the_fusion(scenes, tmp_path):
    with running_on("pretend") as waits:
        train_scene(
            scenes, tmp_path / "run", "--steps", 1, homography='"matches"', frames_per_step=1, val_share=0.0
        )
    assert waits == ["cpu"]


@needs_cuda
def test_cuda_in_float16(photos, tmp_path, monkeypatch):
    train(photos, tmp_path / "run", "--max-steps", 2, "--workers", 0, steps=8)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (7, 0))
    with running_on("cuda"):
        result = train(photos, tmp_path / "run", "--workers", 0, steps=8)
    assert "(float16)" in result.stderr and "trained 8 of 8" in result.stdout


@pytest.mark.parametrize(
    ("fault", "error"),
    [(lambda loss: loss * torch.ones(1), "two devices"), (lambda loss: loss.detach().numpy(), "to numpy")],
)
def test_the_pretend_device_catches_a_planted_fault(photos, tmp_path, monkeypatch, fault, error):
    step = CountingTask.step
    monkeypatch.setattr(CountingTask, "step", lambda task, batch: fault(step(task, batch).losses["loss"]))
    with running_on("pretend"), pytest.raises((RuntimeError, TypeError), match=error):
        train(photos, tmp_path / "run")


def test_the_pretend_device_counts_waits():
    with pretend_gpu.PretendGpu() as gpu, gpu.python_calls:
        rows = torch.ones(3, 2, device=pretend_gpu.PRETEND)
        assert view_weights.without(rows, 1).device == pretend_gpu.PRETEND and gpu.syncs == []
        rows[[0, 2]].sum().item()
        rows.new_tensor([1.0]).cpu()
    assert gpu.syncs == ["index", "_local_scalar_dense", "new_tensor", "cpu"]
