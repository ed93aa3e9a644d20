"""Training under torchrun, under signals and on Slurm."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import slurm_cluster
from click.testing import CliRunner
from helpers import write
from test_training_support import build_set, tiny_model, torch, train  # noqa: F401

from gtbuild_cli.training import main
from gtbuild_models.engine.checkpoint import load_checkpoint

TINY_CLI = Path(__file__).with_name("tiny_cli.py")


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return build_set(tmp_path_factory.mktemp("set"), train=[5, 10, 20, 40, 7, 9, 30, 25, 3, 12], test=[15])


def like(whole, shards, run):
    """The arguments that repeat the run `whole` in another folder."""
    return "train", "--data", shards, "--out", run, "--model", "tiny", "--config", whole.with_suffix(".toml")


@pytest.mark.skipif(
    not slurm_cluster.can_isolate(), reason="torchrun listens on every address, so it needs a namespace"
)
def test_two_processes_train_and_validate_like_one(shards, tmp_path):
    train(shards, tmp_path / "one", "--fp32", steps=6, val_share=0.3, batch_size=8)
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", TINY_CLI
    command = *slurm_cluster.ISOLATED, *torchrun, *like(tmp_path / "one", shards, tmp_path / "two"), "--fp32"
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.stdout.count("trained 6 of 6") == 1, result.stderr
    one, two = (load_checkpoint(tmp_path / name / "state.safetensors") for name in ("one", "two"))
    torch.testing.assert_close(two.groups["training"], one.groups["training"], rtol=0, atol=1e-6)
    assert len(one.header["samples"]["val"]) == 3  # An odd number: padding it would change the scores.
    for row, other in zip(one.header["rows"], two.header["rows"], strict=True):
        assert other | {"minutes": 0} == pytest.approx(row | {"minutes": 0}, rel=1e-4)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1"])
def test_a_signal_to_the_whole_job_saves_and_the_rerun_goes_on(shards, tmp_path, name):
    train(shards, tmp_path / "whole", steps=6)
    command = sys.executable, TINY_CLI, *like(tmp_path / "whole", shards, tmp_path / "run"), "--workers", "1"
    environment = os.environ | {"SIGNAL": name}
    result = subprocess.run(
        command, env=environment, start_new_session=True, capture_output=True, text=True, timeout=50
    )
    assert result.returncode == 130 and "Traceback" not in result.stderr, result.stderr
    assert "from step 3 of 6" in train(shards, tmp_path / "run", steps=6).stderr
    whole, run = (load_checkpoint(tmp_path / name / "model.safetensors") for name in ("whole", "run"))
    torch.testing.assert_close(run.groups, whole.groups)


def test_a_run_killed_while_it_saves_resumes_from_the_checkpoint_before(shards, tmp_path):
    train(shards, tmp_path / "whole", steps=6)
    command = sys.executable, TINY_CLI, *like(tmp_path / "whole", shards, tmp_path / "run")
    assert subprocess.run(command, env=os.environ | {"KILL_WHILE_SAVING": "1"}).returncode == -9
    assert list(tmp_path.glob("run/.state*.tmp"))
    assert "from step 3 of 6" in train(shards, tmp_path / "run", steps=6).stderr
    assert not list(tmp_path.glob("run/.*.tmp"))


def test_slurms_warning_saves_and_requeues(slurm, shards, tmp_path):
    config = write(
        tmp_path / "quick.toml", 'backbone_weights = "none"\ncrop_px = 64\nbatch_size = 1\nvalidations = 1'
    )
    run, options = tmp_path / "run", ("--model", "baseline", "--config", config, "--steps", 20)
    follower = slurm.start("cli", "train", "--data", shards, "--out", run, *options, "--slurm", "--gpus", 0)
    job = re.search(r"Submitted job (\d+)", follower.stdout.readline())[1]
    slurm_cluster.until(lambda: list(run.glob("tensorboard/events*")))
    slurm.output("scancel", "--signal=USR2", job)
    slurm_cluster.until(lambda: "PENDING" in slurm.output("squeue", "--format=%T"))
    assert 0 < (saved := load_checkpoint(run / "state.safetensors").header["step"]) < 20
    output = follower.communicate(timeout=240)[0]
    assert f"from step {saved} of 20" in output and "trained 20 of 20" in output and follower.returncode == 0
    assert json.loads((run / "settings.json").read_text())["model"] == "baseline"


def test_a_slurm_job_gets_options_that_its_own_command_accepts(shards, tmp_path, monkeypatch):
    submitted = []

    def submit(arguments, *_):
        submitted.extend(arguments)
        return Mock()

    monkeypatch.setattr("gtbuild_models.engine.slurm.submit_training", submit)
    other = shutil.copytree(shards, tmp_path / "other")
    words = ["train", "--data", str(shards), "--data", str(other), "--fp32", "--steps", "1"]
    assert CliRunner().invoke(main, [*words, "--slurm", "--detach", "--time", "5"]).exit_code == 0
    expected = ["train", f"--data={shards}", f"--data={other}", "--steps=1", "--fp32"]
    assert submitted == ["-m", "gtbuild_cli.training", *expected]
