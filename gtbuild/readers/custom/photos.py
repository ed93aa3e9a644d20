"""Finding the photo that a label file means."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import is_image, natural_key
from gtbuild.images import load_photo
from gtbuild.readers.custom.marks import folded
from gtbuild.readers.custom.splits import split_in_name, split_in_path, split_named

_LABEL_AFFIXES = re.compile(r"^gt_|[_-](ann|gt|labels?|points|annotations?)$")
_LABEL_FOLDERS = re.compile(r"gt|ground.?truth|labels?|annotations?|masks?|density(.?maps?)?")
# Label Studio puts a code before an upload's name, turns its spaces into `_` and drops its punctuation.
_UPLOAD_PREFIX, _UPLOAD_DROPS = re.compile(r"^[0-9a-f]{8}-"), re.compile(r"[^-\w.]")


class AmbiguousNameError(GtbuildError):
    """Several photos fit a name."""


def names_a_file(cell: str) -> bool:
    return "." in cell and is_image(cell)


def _parts(path: str) -> list[str]:
    return folded(path).replace("\\", "/").split("/")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if names_a_file(name) else name


class Photos:
    """The photos below a folder, by their relative names."""

    def __init__(self, root: Path, files: Sequence[str], labels_root: Path | None) -> None:
        self.root = Path(os.path.abspath(root)).as_posix().rstrip("/") + "/"
        top = Path(os.path.abspath(labels_root or root))
        self._labels_top = (top if top.is_dir() else top.parent).as_posix().rstrip("/") + "/"
        found = (path[len(self.root) :] for path in files if is_image(path) and path.startswith(self.root))
        self.names = sorted(found, key=natural_key)
        self._parts = {name: _parts(name) for name in self.names}
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_alias: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, (*folders, last) in self._parts.items():
            self._by_stem[stem := _stem(last)].append(name)
            # Spreadsheets drop leading zeros.
            alias = stem.lstrip("0") if stem.isdecimal() else _UPLOAD_DROPS.sub("", stem.replace(" ", "_"))
            self._by_alias[alias].append(name)
            for folder in set(folders):
                self._by_folder[stem, folder].append(name)
        self._shapes: dict[str, tuple[int, int] | None] = {}

    def label_name(self, label_file: str) -> str:
        return label_file.removeprefix(self._labels_top)

    def named(self, reference: str, label_file: str = "", split: str | None = None) -> str | None:
        """The photo that a name, a path on another machine or a link stands for."""
        if "/" in reference and reference in self._parts:
            return reference
        for text in dict.fromkeys([reference, unquote(reference), unquote(reference.partition("?")[0])]):
            *folders, last = _parts(text)
            for name in dict.fromkeys([last, _UPLOAD_PREFIX.sub("", last)]):
                stem = _stem(name)
                alias = stem.lstrip("0") if name.isdecimal() else stem if not stem.isdecimal() else "/"
                if found := self._by_stem.get(stem) or self._by_alias.get(alias):
                    return self._closest(
                        found, [*folders, name], label_file, split_in_path(folders[-2:]), split
                    )
        return None

    def of_file(self, label_file: str) -> str | None:
        """The photo that a label file is named after."""
        *folders, last = _parts(self.label_name(label_file))
        stem = _stem(own_name := last.rpartition(".")[0])
        found = self._by_stem.get(stem) or self._by_stem.get(_LABEL_AFFIXES.sub("", stem))
        return self._closest(found, [own_name], label_file, split_in_path(folders)) if found else None

    def split_of(self, name: str) -> str | None:
        return split_in_path(self._parts[name][:-1])

    def shape_hw(self, name: str) -> tuple[int, int] | None:
        """None for a damaged photo, which the build names later."""
        if name not in self._shapes:
            try:
                self._shapes[name] = load_photo(self.root + name).shape_hw
            except GtbuildError:
                self._shapes[name] = None
        return self._shapes[name]

    def _closest(
        self,
        candidates: list[str],
        wanted: list[str],
        label_file: str,
        in_split: str | None,
        hint: object = None,
    ) -> str | None:
        """Choose among photos of one stem. One in another split's folder than `in_split` is another photo."""
        *label_folders, label_name = _parts(self.label_name(label_file))
        if len(candidates) > 16:  # Video folders repeat their frames' names; the rarest folder narrows them.
            stem = _stem(self._parts[candidates[0]][-1])
            narrowed = (self._by_folder.get((stem, folder)) for folder in wanted[:-1] or label_folders)
            candidates = min(filter(None, narrowed), key=len, default=candidates)
        candidates = [name for name in candidates if not in_split or self.split_of(name) in (None, in_split)]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        context = Counter([*label_folders, label_name.rpartition(".")[0], *wanted[:-1]])
        split = (
            split_named(str(hint)) or in_split or split_in_path(label_folders) or split_in_name(label_name)
        )

        def likeness(name: str) -> tuple[int, ...]:
            *folders, last = self._parts[name]
            return (
                len(list(takewhile(bool, map(eq, folders[::-1], wanted[-2::-1])))),
                split is not None and self.split_of(name) == split,
                last == wanted[-1],
                not any(map(_LABEL_FOLDERS.fullmatch, folders)),  # There it is a drawing of the labels.
                (Counter(folders) & context).total(),
                bool(folders) and folders == label_folders,
            )

        scores = {name: likeness(name) for name in candidates}
        top = max(scores.values())
        if len(best := [name for name, score in scores.items() if score == top]) > 1:
            raise AmbiguousNameError(
                f"{'/'.join(wanted)} could mean {some_of(best)}; name the folder too, or rename one"
            )
        return best[0]
