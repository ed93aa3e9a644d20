"""The words that name splits, and making splits where nothing states them."""

import re
from collections.abc import Mapping, Sequence

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import is_set, words
from gtbuild.shards.schema import digest

_SPLIT = re.compile(
    r"(train|val|test)(?:ing|id|idation|idate)?"
    r"(?:[_ -]?(?:data(?:set)?|set|split|images?|imgs?|photos|frames|labels|list|files|ids|\d+|[ab]))?"
)
_HELD_OUT = re.compile(
    r"(?<![a-z])(eval(uation)?|h[oe]ld.?out|dev|unseen|tst|vld)(?![a-z])|测试|验证|テスト|検証", re.IGNORECASE
)
_FLAG_NAME = re.compile(
    r"(?:is|in|for|used?(?:for|in|as)?)?"
    r"(train(?:ing)?|test(?:ing)?|val(?:id|idation)?|eval(?:uation)?|h[oe]ldout)(?:set|split|data|flag|image)?"
)
_UNSET = ("", "0", "0.0", "false", "no", "n")
_LEAST_TRAINING_SAMPLES = 2
# The end of a short clip is too like its start to test on. Where there are enough clips, they go whole.
_SHORT_SEQUENCE_FRAMES = 20
_ENOUGH_SHORT_SEQUENCES = 5


def split_named(word: str) -> str | None:
    """`train`, `val` or `test`, for words such as `Training`, `valid` and `test_data`."""
    match = _SPLIT.fullmatch(word.strip().lower())
    return match[1] if match else None


def split_in_words(name: str) -> str | None:
    """The one split among the words of a name, such as `instances_val2017` or `train_annotations`."""
    splits = set(filter(None, map(split_named, words(name))))
    return splits.pop() if len(splits) == 1 else None


def split_in_name(file_name: str) -> str | None:
    """The one split among the words of a file's name, without its suffix."""
    return split_in_words(file_name.rsplit(".", 1)[0])


def split_in_path(folders: Sequence[str]) -> str | None:
    """The split that the innermost folder names, as `val` does in `training/val`."""
    return next(filter(None, map(split_named, reversed(folders))), None)


def is_held_out(name: str) -> bool:
    """Whether a name, such as `eval`, says "not for training" and leaves open if that is val or test."""
    return bool(_HELD_OUT.search(name))


def names_a_split_column(name: str) -> bool:
    """Whether a column's name says that it holds splits, as `data_split` and `is_test` do."""
    own = words(name)
    return "split" in own or _FLAG_NAME.fullmatch("".join(own)) is not None


def split_of_cell(column_name: str, cell: str) -> str:
    """What a cell says. In a column of flags such as `is_test`, that is a split; any other cell stays."""
    flag = _FLAG_NAME.fullmatch("".join(words(column_name)))
    if not flag or not (is_set(cell) or cell.lower() in _UNSET):
        return cell
    if flag[0] in ("valid", "isvalid"):
        raise GtbuildError(
            f"the column {column_name!r} could mark validation photos, or rows that are correct. Rename it "
            "to is_val for the first; for the second, remove it and the wrong rows"
        )
    split = split_named(flag[1]) or flag[1]
    opposite = "test" if split == "train" else "train"
    return split if is_set(cell) else opposite


def in_order(samples: int, shares: Mapping[str, float]) -> list[str]:
    """The split of each of so many samples in a row: a block of `train`, then of `val`, then of `test`."""
    val_share = shares.get("val", 0)
    test_share = shares.get("test", 0)
    if set(shares) - {"val", "test"} or not (min(val_share, test_share) >= 0 and val_share + test_share < 1):
        raise GtbuildError("the shares of val and test must add up to less than 1")
    spare = max(samples - _LEAST_TRAINING_SAMPLES, 0)
    test = min(round(test_share * samples), spare)
    val = min(round(val_share * samples), spare - test)
    return ["train"] * (samples - val - test) + ["val"] * val + ["test"] * test


def drawn(names: Sequence[str], shares: Mapping[str, float], seed: int) -> dict[str, str]:
    """Each name's lot depends on that name alone, so new photos move at most those at a split's edge."""
    order = sorted(names, key=lambda name: digest([seed, name]))
    return dict(zip(order, in_order(len(names), shares), strict=True))


def make_splits(
    names: Sequence[str], sequences: Mapping[str, Sequence[str]], shares: Mapping[str, float], seed: int
) -> dict[str, str]:
    """Cut each sequence of frames into blocks of time, and draw the split of every other photo."""
    short = [name for name, frames in sequences.items() if len(frames) < _SHORT_SEQUENCE_FRAMES]
    whole = drawn(short, shares, seed) if len(short) >= _ENOUGH_SHORT_SEQUENCES else {}
    split_of: dict[str, str] = {}
    for sequence, frames in sequences.items():
        splits = [whole[sequence]] * len(frames) if sequence in whole else in_order(len(frames), shares)
        split_of.update(zip(frames, splits, strict=True))
    return split_of | drawn([name for name in names if name not in split_of], shares, seed)
