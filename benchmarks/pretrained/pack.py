"""Make a run's model the ready model of the package.

    python benchmarks/pretrained/pack.py RUN SHARDS

SHARDS is the output of build_data.py. Trained on crops, the model counts a few percent too few even on its
own training photos. So the bias of its density output is shifted to fit those. The weights are then
halved to 16 bits.
"""

import sys
from pathlib import Path

import numpy as np

import gtbuild
from gtbuild.shards.samples import Sample
from gtbuild_models.counter import Counter
from gtbuild_models.data.joined import name_prefix
from gtbuild_models.density_network import UNIT_AREA_PX
from gtbuild_models.engine.checkpoint import Checkpoint, save_checkpoint
from gtbuild_models.engine.run_folder import PRETRAINED_FILE, open_model

PHOTO_STEP = 4  # Every fourth photo is enough for one number.


def missing_bias(counter: Counter, photo: Sample) -> float:
    """The shift of the output's bias that would make this photo's count right, by one Newton step."""
    crowd = counter.predict_rgb(photo.image)
    units_per_cell = crowd.stride**2 / UNIT_AREA_PX
    softplus_slopes = -np.expm1(-crowd.cells / units_per_cell)
    return float((photo.count - crowd.count) / (units_per_cell * softplus_slopes.sum()))


def main(run: Path, shards: Path) -> None:
    counter = Counter.load(run)
    trained_on = counter.header["samples"]["train"]
    photos = []
    for name in ("a", "b"):
        samples = gtbuild.open_shards(shards / name, "train")
        photos += [photo for photo in samples if name_prefix(samples) + photo.name in trained_on]
    shift = float(np.median([missing_bias(counter, photo) for photo in photos[::PHOTO_STEP]]))
    with open_model(run) as model:
        weights = model.groups["model"]
        weights["head.bias"] = weights["head.bias"] + shift
        halved = {name: tensor.half() for name, tensor in weights.items()}
    save_checkpoint(PRETRAINED_FILE, Checkpoint(model.header, {"model": halved}))
    print(f"{PRETRAINED_FILE}: {PRETRAINED_FILE.stat().st_size / 1e6:.1f} MB, bias shifted by {shift:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
