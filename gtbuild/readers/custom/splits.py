"""Splits from a column, from folder names, or from a seeded draw."""

import re
from collections.abc import Mapping, Sequence

from gtbuild.errors import GtbuildError
from gtbuild.shards.schema import digest

_SPLIT = re.compile(
    r"(train|val|test)(?:ing|id|idation)?"
    r"(?:[_ -]?(?:data|set|images|labels|\d+))?"
)


def split_named(word: str) -> str | None:
    return match[1] if (match := _SPLIT.fullmatch(word.strip().lower())) else None


def split_in_name(file_name: str) -> str | None:
    """As in `instances_val2017.json` and `train_annotations.csv`."""
    splits = set(filter(None, map(split_named, re.split(r"[\W_]+", file_name.rpartition(".")[0]))))
    return splits.pop() if len(splits) == 1 else None


def split_in_path(folders: Sequence[str]) -> str | None:
    return next(filter(None, map(split_named, folders)), None)


def held_out_counts(samples: int, shares: Mapping[str, float]) -> tuple[int, int]:
    """How many samples are `val` and `test`. Two samples or fewer all train."""
    val, test = shares.get("val", 0), shares.get("test", 0)
    if set(shares) - {"val", "test"} or not (min(val, test) >= 0 and val + test < 1):
        raise GtbuildError("the shares of val and test must add up to less than 1")
    tests = min(round(test * samples), max(samples - 2, 0))
    return min(round(val * samples), max(samples - 2 - tests, 0)), tests


def in_order(samples: int, shares: Mapping[str, float]) -> list[str]:
    val, test = held_out_counts(samples, shares)
    return ["train"] * (samples - val - test) + ["val"] * val + ["test"] * test


def drawn(names: Sequence[str], shares: Mapping[str, float], seed: int) -> dict[str, str]:
    """Each photo's lot depends on its own name, so new photos move at most those at a split's edge."""
    order = sorted(names, key=lambda name: digest([seed, name]))
    return dict(zip(order, in_order(len(names), shares), strict=True))
