"""Nothing is removed until its replacement exists, and a smaller set needs `--overwrite`."""

import errno
import os
import shutil

import numpy as np
import pytest
from helpers import (
    fake_slurm,
    refused,
    run,
    scale_maps,
    shard_bytes,
    shard_times,
    suggested,
    texture,
    write,
    write_qnrf,
)

from gtbuild import GtbuildError, open_shards

SAME_OR_OTHER_SETTINGS = pytest.mark.parametrize("settings", [(), ("--stride", 8)], ids=["same", "other"])


@pytest.fixture
def root(tmp_path):
    folder = write_qnrf(tmp_path / "data", 30)
    write(folder / "Test/img_0001.jpg", texture(99))
    write(folder / "Test/img_0001_ann.mat", {"annPoints": np.full((2, 2), 9.0)})
    return folder


@pytest.fixture
def out(root, tmp_path):
    run(*scale_maps(root, tmp_path / "out"))
    return tmp_path / "out"


def assert_still_whole(out, before):
    assert before.items() <= shard_bytes(out).items()
    assert [sample.bands.shape for sample in open_shards(out)] == [(4, 12, 16)] * 31


@SAME_OR_OTHER_SETTINGS
@pytest.mark.parametrize("fault", ["no slurm", "slurm refuses", "jobs are lost", "manifest exists"])
def test_an_overwrite_that_fails_at_once_changes_nothing(root, out, tmp_path, monkeypatch, settings, fault):
    before = shard_bytes(out)
    more = ("--slurm", "--jobs", 1)
    if fault == "no slurm":
        monkeypatch.setenv("PATH", str(tmp_path))
    elif fault == "manifest exists":
        more = ("--save-manifest", write(tmp_path / "mine.toml", "mine"))
    else:
        sbatch = "exit 1" if fault == "slurm refuses" else "echo Submitted batch job 7"
        fake_slurm(tmp_path / "bin", monkeypatch, sbatch=sbatch)
    refused(*scale_maps(root, out, "--overwrite", *settings, *more))
    assert shard_bytes(out) == before


@SAME_OR_OTHER_SETTINGS
def test_a_bad_photo_during_an_overwrite_costs_nothing(root, out, settings):
    before = shard_bytes(out)
    write(root / "Train/img_0020.jpg", "broken")
    output = refused(*scale_maps(root, out, "--overwrite", *settings))
    assert "keeps its earlier shards" in output
    assert_still_whole(out, before)

    run(*suggested(output))
    assert len(open_shards(out)) == 30
    assert "Not part of this set" not in run("verify", out)


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_overwrite_that_stops_halfway_keeps_the_old_set_and_goes_on(root, out, monkeypatch, fault):
    before = shard_bytes(out)
    old_files = shard_times(out).keys()
    replace = os.replace

    def fail_at_the_second_shard(source, target):
        if len(shard_times(out)) > len(old_files):
            raise fault
        replace(source, target)

    words = scale_maps(root, out, "--overwrite", "--stride", 8)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_at_the_second_shard)
        refused(*words)
    assert_still_whole(out, before)
    assert "1 files of a build that has not finished" in run("verify", out)

    finished = {name: time for name, time in shard_times(out).items() if name not in old_files}
    run(*words)
    assert finished.items() < shard_times(out).items()
    assert old_files.isdisjoint(shard_times(out))


def test_tasks_remove_the_old_files_only_when_the_last_has_finished(root, out):
    old = shard_times(out)
    run(*scale_maps(root, out, "--overwrite", "--stride", 8, "--task", "0/2"))
    assert old.items() < shard_times(out).items()
    with pytest.raises(GtbuildError, match="incomplete"):  # Nobody trains on the old settings unawares.
        open_shards(out)
    run(*scale_maps(root, out, "--overwrite", "--stride", 8, "--task", "1/2"))
    assert old.keys().isdisjoint(shard_times(out))
    assert open_shards(out)[0].bands.shape == (4, 6, 8)


def test_overwrite_builds_again_what_looks_current(root, out):
    before = shard_bytes(out)
    path = next(out.glob("test-*.h5"))
    path.write_bytes(path.read_bytes().replace(b"JFIF", b"JFIX"))
    run(*scale_maps(root, out, "--overwrite"))
    assert shard_bytes(out) == before


def test_links_into_a_disk_that_is_gone_cost_nothing(root, out, tmp_path):
    before = shard_bytes(out)
    (root / "Test/img_0001.jpg").unlink()
    (root / "Test/img_0001.jpg").symlink_to(tmp_path / "unmounted/img_0001.jpg")
    refused(*scale_maps(root, out))
    assert_still_whole(out, before)


@pytest.mark.parametrize(
    "loss", ["split", "photo", "labels", "labels taken as empty", "split, with new photos"]
)
def test_fewer_inputs_need_overwrite(root, out, loss):
    before = shard_bytes(out)
    more = ("--unlabelled", "empty") if loss == "labels taken as empty" else ()
    if loss.startswith("split"):
        shutil.rmtree(root / "Test")
    else:
        (root / "Test" / ("img_0001.jpg" if loss == "photo" else "img_0001_ann.mat")).unlink()
    if loss == "split, with new photos":
        write_qnrf(root, 35)
    output = refused(*scale_maps(root, out, *more))
    assert "Test/img_0001.jpg" in output and "--overwrite" in output
    assert shard_bytes(out) == before

    run(*scale_maps(root, out, *more, "--overwrite"))
    assert sum(sample.count for sample in open_shards(out, "test")) == 0


def test_a_renamed_or_excluded_photo_is_not_a_lost_one(root, out):
    for ending in (".jpg", "_ann.mat"):
        (root / f"Test/img_0001{ending}").rename(root / f"Test/img_0002{ending}")
    run(*scale_maps(root, out, "--exclude", "img_0007"))
    assert [sample.name for sample in open_shards(out, "test")] == ["Test/img_0002.jpg"]


def test_a_camera_that_is_gone_needs_overwrite(tmp_path):
    rows = [f"1,{camera},{person},{9 * person},{person**2}\n" for camera in "abc" for person in range(1, 9)]
    header = "frame,view,person,x,y\n"
    words = ("homographies", "--dataset", "custom", "--root", tmp_path / "own", "--out", tmp_path / "out")
    words += ("--labels-only", "--photo-size", "640,360", "--workers", 1)
    write(tmp_path / "own/labels.csv", header + "".join(rows))
    run(*words)
    write(tmp_path / "own/labels.csv", header + "".join(row for row in rows if ",c," not in row))
    assert "more inputs than are found now" in refused(*words)


@pytest.mark.parametrize("step", ["place_heads", "load_photo"])
def test_a_lack_of_memory_is_called_that(root, tmp_path, monkeypatch, step):
    def run_out(*arguments):
        raise MemoryError

    monkeypatch.setattr(f"gtbuild.pipelines.scale_maps.{step}", run_out)
    output = refused(*scale_maps(root, tmp_path / "out"))
    assert "out of memory" in output and "img_" not in output
