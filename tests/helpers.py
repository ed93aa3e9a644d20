"""Running the `gtbuild` command, and writing small data sets."""

import shlex

import numpy as np
from click.testing import CliRunner
from PIL import Image
from scipy.io import savemat

from gtbuild_cli.ground_truth import main


def invoke(*words):
    # An uncaught exception would be a traceback for users, so it fails the test.
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def run(*words):
    result = invoke(*words)
    assert result.exit_code == 0, result.output
    return result.output


def refused(*words):
    result = invoke(*words)
    assert result.exit_code != 0, result.output
    return result.output


def scale_maps(root, out, *more, dataset="qnrf"):
    """The words of a quick build. Options in `more` win over these."""
    workers = () if "--slurm" in more else ("--workers", 1)
    words = ("--dataset", dataset, "--root", root, "--out", out, "--scale", "knn", *workers, *more)
    return ["scale-maps", *map(str, words)]


def fake_slurm(folder, monkeypatch, **scripts):
    """Put shell scripts in the place of Slurm's programs. Those that are not given do nothing."""
    for name in ("sbatch", "srun", "squeue", "scontrol"):
        write(folder / name, f"#!/bin/sh\n{scripts.get(name, '')}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


def suggested(output):
    """The words, after `gtbuild`, of the command that a message ends with."""
    return shlex.split(output.strip().splitlines()[-1])[1:]


def texture(seed=0, shape_hw=(48, 64)):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    return Image.fromarray(coarse).resize(shape_hw[::-1], Image.Resampling.BICUBIC)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    elif isinstance(content, dict):
        savemat(path, content)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_qnrf(root, photos=3, heads=5):
    for number in range(1, photos + 1):
        points = np.random.default_rng(number).uniform(0, (64, 48), (heads, 2))
        write(root / f"Train/img_{number:04}.jpg", texture(number))
        write(root / f"Train/img_{number:04}_ann.mat", {"annPoints": points})
    return root


def shard_bytes(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def shard_times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.h5")}
