"""Starting from a trained model, and telling whether training has improved on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gtbuild_models.counter import Counter
from gtbuild_models.data.leaks import find_seen, learned_photos
from gtbuild_models.data.splits import PhotoSplit, Subset
from gtbuild_models.metrics import count_errors

FEW_VALIDATION_PHOTOS = 10


def without_learned_validation(split: PhotoSplit, start_header: Mapping[str, Any]) -> PhotoSplit:
    """Photos that the starting model was trained on cannot validate. They are trained on again."""
    shards = split.train.shards
    learned = find_seen([sample.identity for sample in shards], learned_photos(start_header, "val"))
    moved = learned.intersection(split.val.indices)
    train = Subset[Any](shards, sorted({*split.train.indices, *moved}))
    val = Subset[Any](shards, [index for index in split.val.indices if index not in moved])
    return split._replace(train=train, val=val)


def baseline_errors(split: PhotoSplit, start: Counter | None) -> dict[str, Any]:
    """The validation MAE of what a new model has to beat: the mean training count, and its start."""
    if not split.val:
        return {}
    labelled = [sample.labelled_count for sample in split.val]
    mean_count = float(np.mean([sample.labelled_count for sample in split.train]))
    guesses = {"guessing the mean": [mean_count] * len(labelled)}
    if start:
        guesses["the starting model"] = [start.predict_rgb(sample.image).count for sample in split.val]
    errors = {name: count_errors(counts, labelled)["mae"] for name, counts in guesses.items()}
    return {"photos": len(labelled), "mae": errors}


def describe_comparison(mae: float, baselines: Mapping[str, Any]) -> str:
    """In words, how a model's validation MAE compares with `baseline_errors`."""
    others = ", ".join(f"{name} {error:.1f}" for name, error in baselines["mae"].items())
    text = f"MAE on {baselines['photos']} validation photo(s): this model {mae:.1f}, {others}."
    unbeaten = [name for name, error in baselines["mae"].items() if error <= mae]
    if unbeaten:
        text += f" It is no better there than {' or '.join(unbeaten)}."
    if baselines["photos"] < FEW_VALIDATION_PHOTOS:
        text += " So few photos give only a hint."
    return text
