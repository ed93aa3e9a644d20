"""Slurm, and runs that die."""

import errno
import os
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import fake_slurm, refused, run, scale_maps, shard_bytes, shard_times, write, write_qnrf
from slurm_cluster import until

from gtbuild import GtbuildError, open_shards
from gtbuild.jobs.plan import plan_shards, share_out
from gtbuild.options import Options
from gtbuild.pipelines.make_job import make_job

GTBUILD = Path(sys.executable).with_name("gtbuild")


@pytest.fixture
def root(tmp_path):
    return write_qnrf(tmp_path / "data", 80)


def test_a_cancelled_job_is_made_up_for_by_a_rerun(slurm, root, tmp_path):
    out = tmp_path / "out 1"
    words = (
        "gtbuild",
        *scale_maps(root, out, "--slurm", "--partition", "short", "--time", 5, "--mem", "1G", "--jobs", 50),
    )
    # What a job that submits would pass on; inherited, these make every step fail.
    inherited = {"SLURM_JOB_ID": "99", "SLURM_CPU_BIND": "mask_cpu:0xF000", "SLURM_MEM_PER_CPU": "99999"}
    first = slurm.start(*words, "--sbatch", "comment=two words", **inherited)
    array = re.search(r"as 3 jobs; `scancel (\d+)`", first.stdout.readline())[1]
    slurm.output("scancel", f"{array}_2")
    assert f"Job {array}_2" in first.communicate(timeout=240)[0] and first.returncode == 1
    done = shard_times(out)
    missing = int(re.search(r"(\d+) missing", refused("verify", out))[1])
    second = slurm.output(*words, "--jobs", 1)
    assert f"Submitted {missing} shards" in second and "80 images" in second
    assert done and done.items() < shard_times(out).items()
    run(*scale_maps(root, tmp_path / "here"))
    assert shard_bytes(out) == shard_bytes(tmp_path / "here")
    assert "Submitted" not in slurm.output(*words)


def test_slurms_refusals_and_bad_files_are_shown(slurm, root, tmp_path):
    output = slurm.output("gtbuild", *scale_maps(root, tmp_path / "out", "--slurm", "--partition", "none"))
    assert "invalid partition" in output and "Traceback" not in output
    write(root / "Train/img_0005.jpg", "broken")
    output = slurm.output("gtbuild", *scale_maps(root, tmp_path / "out", "--slurm", "--jobs", 1))
    assert "79 images" in output and "--exclude Train/img_0005.jpg" in output


def test_jobs_overwrite_a_set_and_remove_the_old_one(slurm, root, tmp_path):
    out = tmp_path / "out"
    run(*scale_maps(root, out))
    words = scale_maps(root, out, "--slurm", "--jobs", 1, "--stride", 8, "--overwrite")
    assert "80 images" in slurm.output("gtbuild", *words, SQUEUE_STATES="RUNNING")
    run(*scale_maps(root, tmp_path / "here", "--stride", 8))
    assert shard_bytes(out) == shard_bytes(tmp_path / "here")


def test_slurm_options_need_slurm(root, tmp_path, monkeypatch):
    assert "--partition needs --slurm" in refused(*scale_maps(root, tmp_path / "out", "--partition", "a"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "--task I/N" in refused(*scale_maps(root, tmp_path / "out", "--slurm"))


def test_sbatch_options_replace_ours_and_an_odd_answer_is_explained(root, tmp_path, monkeypatch):
    fake_slurm(tmp_path / "bin", monkeypatch, sbatch="echo 7")
    more = ("--slurm", "--sbatch", "job-name=mine", "--sbatch", "parsable")
    assert "cannot be followed" in refused(*scale_maps(root, tmp_path / "out", *more))
    (script,) = (tmp_path / "out/slurm").glob("*.sh")
    assert re.findall(r"--job-name=(.*)", script.read_text()) == ["mine"]


def test_the_users_squeue_filters_hide_no_job(root, tmp_path, monkeypatch):
    looks = tmp_path / "looks"
    # The job is waiting at the first look, and has gone at the second.
    squeue = f"""
        if [ ! -e {looks} ] && [ -z "$SQUEUE_STATES$SQUEUE_PARTITION" ]; then echo 7; fi
        echo look >> {looks}
    """
    fake_slurm(tmp_path / "bin", monkeypatch, sbatch="echo Submitted batch job 7", squeue=squeue)
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    refused(*scale_maps(root, tmp_path / "out", "--slurm", "--jobs", 1))
    assert looks.read_text().split() == ["look", "look"]


def test_a_failing_squeue_ends_the_following(root, tmp_path, monkeypatch):
    squeue = "echo Unable to contact slurm controller >&2; exit 1"
    fake_slurm(tmp_path / "bin", monkeypatch, sbatch="echo Submitted batch job 7", squeue=squeue)
    monkeypatch.setattr("gtbuild.jobs.slurm._FIRST_PAUSE_S", 0)
    output = refused(*scale_maps(root, tmp_path / "out", "--slurm", "--jobs", 1))
    assert "Unable to contact slurm controller" in output and "may still be running" in output


def test_tasks_share_cost_and_open_only_their_own_photos(root, tmp_path, monkeypatch):
    with open(root / "Train/img_0001.jpg", "ab") as file:
        file.write(bytes(5_000_000))
    shares = share_out(plan_shards(make_job(Options("scale-maps", "qnrf", str(root)), tmp_path)), 2)
    assert len(shares[0]) == 1 < len(shares[1])
    for unit in shares[0][0].units:
        write(Path(unit.files[0]), bytes(os.path.getsize(unit.files[0])))
    assert "task 1/2" in run(*scale_maps(root, tmp_path / "out", "--task", "1/2"))


def test_a_full_disk_gives_one_line_and_keeps_finished_work(root, tmp_path, monkeypatch):
    out = tmp_path / "out"
    replace = os.replace

    def fill_up(source, target):
        if len(shard_times(out)) == 2 and str(target).endswith(".h5") and os.path.exists(source):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fill_up)
        (line,) = refused(*scale_maps(root, out)).splitlines()
    assert "No space left" in line and str(out) in line and not list(out.glob(".*"))
    kept = shard_times(out)
    run(*scale_maps(root, out))
    assert len(kept) == 2 and kept.items() < shard_times(out).items()


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_gives_one_line(tmp_path, workers):
    root = write_qnrf(tmp_path / "data", 600)
    out = tmp_path / "out"
    words = scale_maps(root, out, "--workers", workers, "--scale", "mrf")
    process = subprocess.Popen(
        [GTBUILD, *words],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    until(lambda: shard_times(out))
    os.killpg(process.pid, signal.SIGINT)
    (line,) = process.communicate(timeout=60)[1].splitlines()
    assert line.startswith("Interrupted") and process.returncode == 130
    with pytest.raises(GtbuildError, match="incomplete"):
        open_shards(out)


def test_a_ctrl_c_that_lands_in_a_finaliser_still_ends_the_command():
    script = """
import time
from gtbuild_cli.console import Commands

class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt

def work():
    Interrupted()
    for _ in range(50):
        time.sleep(0.1)

Commands(invoke_without_command=True, callback=work)([])
"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert result.returncode == 130 and len(result.stderr.splitlines()) == 1, result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="finds workers through /proc")
def test_a_short_soak(tmp_path):
    soak = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/soak.py"))["soak"]
    assert soak(tmp_path, kills=2).total() == 2
