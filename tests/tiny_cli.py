"""The `cli` command with the tests' tiny network, for tests that need a process of their own."""

import os
import signal
import sys

from test_training_support import NETWORKS, Tiny, main

from gtbuild_models.loop import Trainer


def signalling(train_step):
    """On request, signal the whole process group as a scheduler does, or die halfway through a file."""

    def step(trainer, batch):
        if trainer.step == 2 and "SIGNAL" in os.environ:
            for _ in range(2):
                os.killpg(0, getattr(signal, os.environ["SIGNAL"]))
        if trainer.step == 4 and "KILL_WHILE_SAVING" in os.environ:
            os.fsync = lambda file: (os.ftruncate(file, 100), os.kill(os.getpid(), signal.SIGKILL))
        return train_step(trainer, batch)

    return step


if __name__ == "__main__":
    NETWORKS["tiny"], Trainer.train_step = Tiny, signalling(Trainer.train_step)
    try:
        main()
    finally:  # Slow imports that a single-view network without a timm backbone has no use for.
        assert not {"timm", "gtbuild_models.multiview"} & sys.modules.keys()
