"""File names that other people's loaders can work with."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath


def unique_stems(
    names: Sequence[str], splits: Sequence[str], adapt: Callable[[str], str] = lambda stem: stem
) -> list[str]:
    """Each photo's own stem, after `adapt`. Photos of a split that share one are named by their path."""
    stems = [adapt(PurePosixPath(name).stem) for name in names]
    for index in _clashing(stems, splits):
        without_suffix = names[index].rpartition(".")[0]
        stems[index] = adapt(without_suffix.replace("/", "_"))
    return numbered_apart(stems, splits, adapt)


def numbered_apart(
    stems: Sequence[str], folders: Sequence[str], adapt: Callable[[str], str] = lambda stem: stem
) -> list[str]:
    """Add their positions to stems that are equal within a folder."""
    stems = list(stems)
    while _clashing(stems, folders):
        for index in _clashing(stems, folders):
            stems[index] = adapt(f"{stems[index]}~{index}")
    return stems


def _clashing(stems: Sequence[str], folders: Sequence[str]) -> list[int]:
    """Letter case does not count, since it does not on Windows and macOS."""
    keys = [(folder, stem.casefold()) for folder, stem in zip(folders, stems, strict=True)]
    uses = Counter(keys)
    return [index for index, key in enumerate(keys) if uses[key] > 1]


def plain_stem(stem: str) -> str:
    """Loaders replace `jpg` all over a path to find its labels, and cut a name at its first dot."""
    return stem.replace("jpg", "jpeg").replace(".", "_")


def csrnet_stem(stem: str) -> str:
    """CSRNet's loader also replaces `images` all over a path."""
    return re.sub("images+", "image", plain_stem(stem))


def p2pnet_stem(stem: str) -> str:
    """P2PNet's loader splits its lists at spaces, and reads a number after a stem's last underscore."""
    stem = re.sub(r"[^!-~]", "_", plain_stem(stem))  # It opens the lists in the machine's own encoding.
    has_number = re.fullmatch(r"(.*_)?[0-9]{1,18}", stem)  # More digits would overflow a 64-bit integer.
    return stem if has_number else f"{stem}_0"


def folder_name(text: str) -> str:
    """A frame's or camera's name as one part of a path."""
    return re.sub(r"[^\w#~+-]+", "_", text) or "_"
