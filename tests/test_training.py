"""`cli train`: resuming, refusals, and the checkpoint format."""

import csv
import errno
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import helpers
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_training_support import Tiny, build_set, cli, has_curve, released_layout, tiny_model, torch, train  # noqa: F401

from gtbuild.errors import GtbuildError
from gtbuild_cli import trainer_options
from gtbuild_models import loop
from gtbuild_models.counter import Counter
from gtbuild_models.engine import checkpoint, limits, plots, run_folder, run_log
from gtbuild_models.engine.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from gtbuild_models.engine.device import Device, pick_device
from gtbuild_models.engine.optimizer import Optimizer
from gtbuild_models.networks import create_network
from gtbuild_models.single_view.recipe import RECIPES, SingleViewRecipe
from gtbuild_models.single_view.train import CountingTask

RELEASED = Path(__file__).parent / "checkpoint_v1"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return build_set(tmp_path_factory.mktemp("set"), train=[5, 10, 20, 40], test=[15])


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def before_step(monkeypatch, number, action):
    """Call `action(trainer)` just before that step of any run."""
    original = loop.Trainer.train_step

    def step(trainer, batch):
        if trainer.step + 1 == number:
            action(trainer)
        return original(trainer, batch)

    monkeypatch.setattr(loop.Trainer, "train_step", step)


def assert_same_weights(run, other):
    for name in (run_folder.STATE, run_folder.MODEL):
        one, two = (load_checkpoint(folder / name) for folder in (run, other))
        assert one.header["step"] == two.header["step"]
        torch.testing.assert_close(one.groups, two.groups, rtol=0, atol=0)


def state_step(run):
    return load_checkpoint(run / run_folder.STATE).header["step"]


def test_a_run_leaves_its_model_settings_and_logs(shards, run, monkeypatch):
    monkeypatch.setattr(run_log, "figure_bytes", plots.figure_bytes)
    assert "trained 4 of 4 steps" in train(shards, run, "--seed", 7).stdout
    assert json.loads((run / "settings.json").read_text())["recipe"]["seed"] == 7
    rows = list(csv.DictReader((run / "log.csv").open()))
    assert [row["step"] for row in rows] == ["2", "4"]
    header = Counter.load(run).header
    assert float(rows[header["step"] // 2 - 1]["val_mae"]) == pytest.approx(header["validation"]["mae"])
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([float(row["loss"]) for row in rows])
    assert has_curve(run / "curves.png")


def test_the_real_network_resumes_exactly(shards, run, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # Waiting for the disk would be most of the test.
    settings = {"steps": 3, "batch_size": 1, "validations": 1, "backbone": '"test_resnet"'}
    train(shards, tmp_path / "whole", "--model", "mbttbf-scfb", **settings)
    train(shards, run, "--model", "mbttbf-scfb", "--max-steps", 1, **settings)
    assert "from step 1 of 3" in train(shards, run, "--model", "mbttbf-scfb", **settings).stderr
    assert_same_weights(run, tmp_path / "whole")


def test_a_run_stopped_in_every_way_equals_an_unbroken_one(shards, run, tmp_path, monkeypatch):
    train(shards, tmp_path / "whole", steps=30)
    train(shards, run, "--max-minutes", 1e-9, steps=30)
    assert state_step(run) == 1 and Counter.load(run).header["step"] == 1
    assert "To go on, run the same command" in train(shards, run, "--max-steps", 7, steps=30).stderr
    for number, stop in [(9, signal.SIGINT), (17, signal.SIGTERM)]:
        before_step(monkeypatch, number, lambda _, stop=stop: signal.raise_signal(stop))
        assert "run the same command again" in train(shards, run, steps=30, fails=True).stderr
        assert state_step(run) == number
    before_step(monkeypatch, 25, lambda _: sys.exit(1))  # As after a crash, steps 18 to 24 are lost.
    train(shards, run, steps=30, fails=True)
    monkeypatch.undo()
    train(shards, run, steps=30)
    assert_same_weights(run, tmp_path / "whole")
    assert "from step 30 of 30" in train(shards, run, steps=30).stderr
    assert_same_weights(run, tmp_path / "whole")


def test_the_best_validated_weights_are_the_model(shards, run, monkeypatch):
    scores = iter([5.0, 2.0, 3.0])
    monkeypatch.setattr(
        CountingTask, "validate", lambda task, _: dict.fromkeys(("mae", task.criterion), next(scores))
    )
    train(shards, run, "--max-steps", 4, steps=6, validations=3)
    best = load_checkpoint(run / run_folder.STATE).groups["model"]
    assert "the model is that of step 4" in train(shards, run, steps=6, validations=3).stdout
    torch.testing.assert_close(load_checkpoint(run / run_folder.MODEL).groups["model"], best, rtol=0, atol=0)


@pytest.mark.parametrize(("bias", "cause"), [(float("nan"), "NaN"), (-1e4, "stuck at a constant")])
def test_a_run_gone_bad_stops_and_keeps_its_last_good_checkpoint(shards, run, monkeypatch, bias, cause):
    monkeypatch.setattr(loop, "STUCK_STEPS", 8)
    before_step(monkeypatch, 5, lambda trainer: trainer.task.network.head.bias.data.fill_(bias))
    message = train(shards, run, steps=16, validations=4, fails=True).stderr
    assert cause in message and "last good checkpoint is kept" in message
    assert state_step(run) == 4 and Counter.load(run).network.head.bias.abs() < 10


def test_a_full_disk_keeps_the_checkpoint_before(shards, run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    train(shards, run, "--max-steps", 2)
    monkeypatch.setattr("os.fsync", full)
    assert "No space left" in train(shards, run, fails=True).stderr
    assert state_step(run) == 2 and not list(run.glob(".*.tmp"))


@pytest.mark.parametrize("seeds", [[3], [3, 6], [0, 0]])
def test_few_small_or_empty_photos_train(tmp_path, run, seeds):
    train(build_set(tmp_path, train=seeds), run, batch_size=40, crop_px=96, steps=2)
    assert state_step(run) == 2


def test_an_empty_training_split_is_refused(tmp_path, run):
    assert "training split is empty" in train(build_set(tmp_path, test=[3]), run, fails=True).stderr


def test_other_settings_or_data_never_mix_into_a_run(shards, run, tmp_path):
    train(shards, run, "--max-steps", 2)
    assert "recipe.seed was 0, now 1" in train(shards, run, "--seed", 1, fails=True).stderr
    assert "data_digest" in train(build_set(tmp_path, train=[1, 2]), run, fails=True).stderr
    train(shutil.copytree(shards, tmp_path / "moved"), run)
    assert state_step(run) == 4


def test_moved_heads_never_mix_into_a_run(run, tmp_path):
    train(build_set(tmp_path, train=[3, 4]), run, "--max-steps", 2)
    helpers.write(tmp_path / "data/Train/img_0001_ann.mat", {"annPoints": np.full((3, 2), 9.0)})
    assert "labels_digest" in train(build_set(tmp_path), run, fails=True).stderr


@pytest.mark.parametrize("name", ["model.safetensors", "log.csv", "settings.json"])
def test_files_of_others_are_not_overwritten(shards, run, name):
    path = helpers.write(run / name, "{}")
    assert name in train(shards, run, fails=True).stderr
    assert path.read_text() == "{}"


def test_two_runs_cannot_share_a_folder(shards, run):
    with run_folder.claim(run, {}):
        assert "is using it" in train(shards, run, fails=True).stderr


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"lr": 1}, "no setting 'lr'"),
        ({"crop_px": 100}, "multiple of 32"),
        ({"batch_size": 0}, "must be from 1"),
        ({"head_lr": "nan"}, "must be from 0"),
        ({"steps": '"many"'}, "type int"),
        ({"loss": '"l3"'}, "pyramid"),
        ({"steps": "="}, "TOML"),
    ],
)
def test_a_bad_config_is_refused(shards, run, setting, cause):
    message = train(shards, run, fails=True, **setting).stderr
    assert "run.toml" in message and cause in message and not run.exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--model", "yolo"], "csrnet"),
        (["--device", "cuda:99"], "no device"),
        (["--fold", 1], "no folds"),
        (["--backbone-weights", "absent.safetensors"], "no such weights file"),
    ],
)
def test_a_bad_option_is_refused(shards, run, words, cause):
    assert cause in train(shards, run, *words, fails=True).stderr and not run.exists()


def test_a_bare_train_finds_the_only_shards_or_lists_them(shards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ("train", "--model", "tiny", "--backbone-weights", "none", "--max-steps", 1)
    assert "no shards" in cli(*words, fails=True).stderr
    shutil.copytree(shards, "shards/a")
    cli(*words)
    assert state_step(Path("runs/a-tiny")) == 1
    shutil.copytree(shards, "shards/b")
    assert "shards/a, shards/b" in cli(*words, fails=True).stderr


def test_without_the_extra_the_remedy_is_given(monkeypatch):
    monkeypatch.setattr(trainer_options, "find_spec", lambda name: name != "torch")
    assert "pip install '.[train]'" in cli("train", fails=True).stderr


def test_help_imports_nothing_heavy():
    script = "import sys, gtbuild_cli.training; print({'torch', 'numba', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_schedules():
    paper = RECIPES["paper"].for_pixels(10**6)
    assert {paper.lr_factor(step) for step in range(paper.steps)} == {1} and paper.backbone_lr == 5e-5
    own = SingleViewRecipe(steps=100, warmup_steps=10, decay_share=0.5)
    assert [own.lr_factor(step) for step in (0, 9, 50, 75, 99)] == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_the_loss_scale_of_float16_is_resumed():
    network, device = Tiny(), Device(torch.device("cpu"), torch.float16)
    first, second = (Optimizer(network, SingleViewRecipe(steps=9), device) for _ in range(2))
    first.step(network(torch.rand(1, 3, 32, 32)).density.sum() * float("inf"), 1.0)
    second.load(first.tensors())
    assert second.scaler.get_scale() == 2.0**15 and network.head.weight.isfinite().all()


def test_a_newer_format_is_refused_and_unknown_entries_are_not(tmp_path, monkeypatch):
    old, path = load_checkpoint(RELEASED / run_folder.STATE), tmp_path / "model.safetensors"
    extended = Checkpoint(old.header | {"new": 1}, old.groups | {"cameras": {"a/roi": torch.ones(2)}})
    save_checkpoint(path, extended)
    assert Counter.load(path).header["new"] == 1 and "a/roi" in load_checkpoint(path).groups["cameras"]
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "VERSION", 3)
        save_checkpoint(path, extended)
    with pytest.raises(ValueError, match="format version 3"):
        Counter.load(path)


def test_a_released_checkpoint_still_counts_and_resumes():
    released = json.loads((RELEASED / "expected.json").read_text())
    image = torch.arange(64 * 96 * 3).remainder(251).byte().view(64, 96, 3).numpy()
    assert Counter.load(RELEASED / run_folder.STATE).predict_rgb(image).count == pytest.approx(
        released["count"], rel=0.02
    )
    recipe, device = SingleViewRecipe(steps=4), pick_device("cpu")
    trainer = loop.Trainer(CountingTask(Tiny(), None, recipe, device, 0), recipe, device, RELEASED, {})
    assert trainer.step == 2 and trainer.optimizer.tensors()["head.bias/step"] == 2


def test_released_networks_keep_their_weights_names_and_shapes():
    for name, expected in json.loads((RELEASED / "expected.json").read_text())["layouts"].items():
        with torch.device("meta"):
            network = create_network(name)
        assert released_layout(network) == expected, name


def test_a_run_that_was_not_in_float16_resumes_with_the_usual_loss_scale():
    network, cpu = Tiny(), torch.device("cpu")
    saved = Optimizer(network, SingleViewRecipe(), Device(cpu, torch.bfloat16)).tensors()
    resumed = Optimizer(network, SingleViewRecipe(), Device(cpu, torch.float16))
    resumed.load(saved)
    assert resumed.scaler.get_scale() == 2.0**16


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_a_resumed_run_does_not_keep_its_state_mapped(shards, run, monkeypatch):
    train(shards, run, "--max-steps", 2)
    mapped = []
    before_step(monkeypatch, 3, lambda _: mapped.append(str(run) in Path("/proc/self/maps").read_text()))
    train(shards, run)
    assert mapped == [False]


def test_the_model_is_the_moving_average_of_the_weights(shards, run, monkeypatch):
    history = []
    train_step = loop.Trainer.train_step

    def recording(trainer, batch):
        history.append(trainer.task.network.head.weight.detach().double())
        return train_step(trainer, batch)

    monkeypatch.setattr(loop.Trainer, "train_step", recording)
    train(shards, run, steps=12, validations=1, average_decay=0.25, head_lr=0.05, decay_share=0.0)
    last = load_checkpoint(run / run_folder.STATE).groups["training"]["head.weight"]
    average = history[0]
    for step, weights in enumerate([*history[1:], last], start=1):
        decay = min(0.25, step / (step + 20))
        average = decay * average + (1 - decay) * weights
    saved = Counter.load(run).network.head.weight.detach()
    torch.testing.assert_close(saved, average.float(), rtol=0, atol=1e-6)
    assert (saved - last).abs().max() > 1e-4


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only in training: a second for each step, and eight for each validation."""
    clock = SimpleNamespace(seconds=0.0, validations=0)
    clock.monotonic = lambda: clock.seconds
    train_step, validate = loop.Trainer.train_step, CountingTask.validate

    def slow_step(trainer, batch):
        clock.seconds += 1
        clock.last_crop_px = batch.images.shape[1]
        clock.last_lr_factor = trainer.schedule.lr_factor(trainer.step)
        return train_step(trainer, batch)

    def slow_validation(task, network):
        clock.seconds += 8
        clock.validations += 1
        return validate(task, network)

    monkeypatch.setattr(limits, "time", clock)
    monkeypatch.setattr(loop.Trainer, "train_step", slow_step)
    monkeypatch.setattr(CountingTask, "validate", slow_validation)
    return clock


@pytest.mark.parametrize("validations", [1, 4])
def test_a_new_run_fits_its_schedule_to_the_time(shards, run, clock, validations):
    settings = {"steps": 0, "warmup_steps": 100, "validations": validations}
    result = train(shards, run, "--max-minutes", 1, **settings)
    steps = json.loads((run / "settings.json").read_text())["fitted_steps"]
    assert f"trained {steps} of {steps} steps" in result.stdout and "To go on" not in result.stderr
    assert clock.seconds == 60 and steps > 30
    assert clock.last_crop_px == 128 and clock.last_lr_factor < 0.1  # It came to its last phase.
    assert f"from step {steps} of {steps}" in train(shards, run, "--max-minutes", 1, **settings).stderr
    assert json.loads((run / "settings.json").read_text())["fitted_steps"] == steps == state_step(run)


def test_one_validation_keeps_the_last_weights_though_the_clock_asked_for_another(
    shards, run, clock, monkeypatch
):
    monkeypatch.setattr(CountingTask, "validate", lambda *_: {"mae": 1.0, "game1": clock.seconds})
    result = train(shards, run, "--max-minutes", 0.5, steps=0, warmup_steps=100, validations=1)
    assert "step 15: validation" in result.stderr
    assert "trained 30 of 30 steps; the model is that of step 30" in result.stdout


def test_a_time_limit_is_not_passed_by_validating_twice(shards, run, clock):
    train(shards, run, "--max-minutes", 0.2, steps=40, validations=4)
    assert (state_step(run), clock.validations) == (10, 1)


def test_any_flipped_bit_in_a_model_is_noticed(shards, run):
    train(shards, run, steps=1)
    whole = (run / run_folder.MODEL).read_bytes()
    expected = load_checkpoint(run / run_folder.MODEL)
    random = np.random.default_rng(0)
    for place in [whole.index(b'version\\": 2') + 11, *random.integers(len(whole), size=200)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << random.integers(8)
        path = helpers.write(run / "damaged.safetensors", bytes(damaged))
        try:
            loaded = load_checkpoint(path)
        except GtbuildError as error:
            assert "damaged.safetensors: " in str(error)
        else:  # Such as a space that became a tab.
            assert loaded.header == expected.header
            torch.testing.assert_close(loaded.groups, expected.groups, rtol=0, atol=0)
