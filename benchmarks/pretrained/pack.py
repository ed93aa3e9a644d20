"""Make a run's model the ready model of the package. Its weights are halved to 16 bits.

python benchmarks/pretrained/pack.py RUN
"""

import sys

from gtbuild_models.engine.checkpoint import Checkpoint, save_checkpoint
from gtbuild_models.engine.run_folder import PRETRAINED_FILE, open_model

if __name__ == "__main__":
    with open_model(sys.argv[1]) as model:
        weights = {name: tensor.half() for name, tensor in model.groups["model"].items()}
    save_checkpoint(PRETRAINED_FILE, Checkpoint(model.header, {"model": weights}))
    print(f"{PRETRAINED_FILE}: {PRETRAINED_FILE.stat().st_size / 1e6:.1f} MB")
