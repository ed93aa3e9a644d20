"""Kill both ground-truth commands at random moments, and check that nothing is lost or left behind.

    python benchmarks/soak.py [--kills 100]

Each kill is a SIGKILL, to the parent or to a worker, after a random number of shards plus a random pause.
Every visible shard must then equal that of a clean run. The last rerun is two runs at once. Linux only.
"""

import argparse
import os
import random
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

drawn = runpy.run_path(str(Path(__file__).with_name("drawn_sets.py")))


def start(words, out):
    command = [Path(sys.executable).with_name("gtbuild"), *words, "--out", out, "--workers", "2"]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    )


def alive(session):
    """The command lines of a run's live processes, by id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, its_session = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                found[int(folder.name)] = (folder / "cmdline").read_text()
    return found


def wait_until_gone(process):
    process.wait(timeout=120)
    deadline = time.monotonic() + 60
    while alive(process.pid):
        assert time.monotonic() < deadline, f"processes were left: {alive(process.pid)}"
        time.sleep(0.05)


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def kill_once(words, out, dice):
    """Return who was killed, or None when the run finished first."""
    before = len(list(out.glob("*.h5")))
    process = start(words, out)
    more = dice.choice([0, 1, 1, 2, 3])
    while process.poll() is None and len(list(out.glob("*.h5"))) < before + more:
        time.sleep(0.005)
    time.sleep(dice.uniform(0, 0.03 if more else 1.5))
    workers = [pid for pid, line in alive(process.pid).items() if "LokyProcess" in line]
    victim = dice.choice(workers) if workers and dice.random() < 0.5 else process.pid
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
    wait_until_gone(process)
    if process.returncode == 0:
        return None
    return "parent" if victim == process.pid else "worker"


def finish(words, out, clean):
    for process in [start(words, out), start(words, out)]:
        wait_until_gone(process)
        assert process.returncode == 0
    assert contents(out) == clean, "the rerun differs from a clean run, or left a file"


def soak(scratch, kills):
    dice = random.Random(0)
    victims = Counter()
    commands = [
        ["scale-maps", "--dataset", "jhu", "--root", drawn["tiny_photos"](scratch / "photos", 600)],
        [
            "homographies",
            "--dataset",
            "cvcs",
            "--labels-only",
            "--root",
            drawn["cvcs_scene"](scratch / "views", 4, 150, (40, 41), False),
        ],
    ]
    for number, words in enumerate(commands, 1):
        assert start(words, scratch / words[0]).wait() == 0
        clean = contents(scratch / words[0])
        wanted = kills * number // len(commands)
        while victims.total() < wanted:
            out = Path(tempfile.mkdtemp(dir=scratch))
            while victims.total() < wanted:
                victim = kill_once(words, out, dice)
                if victim is None:
                    break
                victims[f"{words[0]} {victim}"] += 1
                assert contents(out, "*.h5").items() <= clean.items(), "a half shard is visible"
            finish(words, out, clean)
    return victims


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    with tempfile.TemporaryDirectory() as folder:
        print("Survived:", dict(soak(Path(folder), parser.parse_args().kills)))
