"""A real one-node Slurm in namespaces of its own, so that it can reach no other cluster."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "nsenter")
# A requeued job waits until its credential expires, by default for two minutes.
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
AuthInfo=socket={home}/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MaxArraySize=3
KillWait=10
NodeName={host} NodeAddr=127.0.0.1 CPUs=1 RealMemory=4000
PartitionName=short Nodes=ALL Default=YES State=UP
"""
# Without an address besides 127.0.0.1, the resolver refuses IPv4 altogether.
_LOOPBACK = 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'
# When the first process of a PID namespace ends, so does every daemon and job in it.
ISOLATED = ("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", _LOOPBACK, "-")
START = """
munged --foreground --force --key-file=munge.key --socket=$PWD/munge.socket --pid-file=munge.pid \
    --seed-file=munge.seed &
while [ ! -S munge.socket ]; do sleep 0.05; done
slurmctld -D & slurmd -D & wait
"""


def can_isolate():
    return (
        shutil.which("unshare") and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    )


def available():
    return can_isolate() and all(map(shutil.which, PROGRAMS))


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


class Cluster:
    def __init__(self, pid, environment):
        self.prefix = ["nsenter", f"--net=/proc/{pid}/ns/net"]
        self.environment = environment

    def start(self, *words, **variables):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([*self.prefix, *map(str, words)], env=self.environment | variables, **pipes)

    def output(self, *words, **variables):
        return self.start(*words, **variables).communicate(timeout=240)[0]


@contextmanager
def running_cluster():
    with tempfile.TemporaryDirectory() as folder:  # Short, for the sake of the socket's path.
        home = Path(folder)
        (home / "slurm.conf").write_text(
            CONFIG.format(home=home, host=socket.gethostname().partition(".")[0])
        )
        (home / "munge.key").write_bytes(os.urandom(128))
        (home / "munge.key").chmod(0o600)
        environment = {
            key: value for key, value in os.environ.items() if not key.startswith(("SLURM", "SBATCH"))
        }
        environment |= {
            "SLURM_CONF": str(home / "slurm.conf"),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        command = [*ISOLATED, "sh", "-c", START]
        daemons = subprocess.Popen(
            command, cwd=home, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            until((home / "slurmd.pid").exists, 30)
            cluster = Cluster(daemons.pid, environment)
            until(lambda: "idle" in cluster.output("sinfo"), 60)
            yield cluster
        finally:
            daemons.kill()
            daemons.wait()
