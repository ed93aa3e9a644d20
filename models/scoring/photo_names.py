"""Finding the sample that another program means by a name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from gtbuild.errors import GtbuildError, some_of
from gtbuild.manifest import SCALE_MAPS
from gtbuild.readers.custom.marks import folded
from gtbuild.readers.custom.photos import common_length, path_parts, stem_of
from gtbuild.readers.custom.splits import split_in_path
from gtbuild.reports.export.names import csrnet_stem, folder_name, p2pnet_stem, plain_stem, unique_stems

# Programs often name a prediction after the photo's label file.
_LABEL_NAME = re.compile(r"(?:gt_)?(.+?)(?:_ann)?(?:\.(?:h5|npy|npz|mat|txt|json))?")


@dataclass
class NameMatches:
    written_as: dict[int, str] = field(default_factory=dict)  # For each scored sample that has a name.
    of_other_splits: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


class PhotoNames:
    """The samples of a whole set, under their own names and under those that exports give them.

    `roles` are their splits. `scored` are the indices of those to score, which win where a name fits photos
    of several splits. `exported` gives the paths in one export, where that is known.
    """

    def __init__(
        self,
        kind: str,
        names: Sequence[str],
        roles: Sequence[str],
        scored: Collection[int],
        exported: Mapping[int, str],
    ) -> None:
        self._names = names
        self._scored = set(scored)
        self._paths_by_stem: dict[str, list[tuple[int, list[str]]]] = defaultdict(list)
        paths = exported.items() if exported else _known_paths(kind, names, roles)
        for index, path in paths:
            parts = path_parts(path)
            self._paths_by_stem[_without_zeros(stem_of(parts[-1]))].append((index, parts))
        # A photo that was held out for validation still lies in a folder of training photos.
        self._splits = [
            {role, split_in_path(path_parts(name)[:-1]) or role}
            for name, role in zip(names, roles, strict=True)
        ]
        self.candidates = cache(self._candidates)

    def names_a_photo(self, written: str) -> bool:
        return bool(self.candidates(written))

    def match(self, written_names: Sequence[str]) -> NameMatches:
        """Sort a file's names. One that fits two scored samples, or two that fit one, are refused."""
        matches = NameMatches()
        in_several_splits = []
        for written in written_names:
            candidates = self.candidates(written)
            scored = [index for index in candidates if index in self._scored]
            if not scored:
                (matches.of_other_splits if candidates else matches.unknown).append(written)
                continue
            if len(scored) > 1:
                fitting = some_of([self._names[index] for index in scored])
                raise GtbuildError(f"{written} fits several photos ({fitting}). Write it with its folder.")
            if scored[0] in matches.written_as:
                raise GtbuildError(
                    f"{matches.written_as[scored[0]]} and {written} both name {self._names[scored[0]]}. "
                    "Keep one of them."
                )
            matches.written_as[scored[0]] = written
            if len(candidates) > 1:
                in_several_splits.append(written)
        if in_several_splits and matches.of_other_splits:  # Then the file may be all about that other split.
            raise GtbuildError(
                f"names photos of another split ({some_of(matches.of_other_splits, 3)}), and has names that "
                f"fit both splits ({some_of(in_several_splits, 3)}). Check --split, or write each name "
                "with its folder."
            )
        return matches

    def _candidates(self, written: str) -> list[int]:
        """The samples that fit a name best."""
        parts = path_parts(written.removeprefix("'"))  # A spreadsheet's mark of text.
        *folders, last = parts
        stem = stem_of(last)
        paths = self._paths_by_stem.get(_without_zeros(stem))
        label_name = _LABEL_NAME.fullmatch(folded(last))
        if not paths and label_name:
            paths = self._paths_by_stem.get(_without_zeros(stem_of(label_name[1])))
        # Folders further up, such as /home/me/test, say nothing about a photo.
        split = split_in_path(folders[-2:])
        likeness: dict[int, tuple[int, bool, bool]] = {}
        for index, (*own_folders, own_last) in paths or ():
            if split is None or split in self._splits[index] or own_folders[-2:] == folders[-2:]:
                shared_folders = common_length(own_folders[::-1], folders[::-1])
                signs = (shared_folders, stem_of(own_last) == stem, own_last == last)
                likeness[index] = max(signs, likeness.get(index, signs))
        best = max(likeness.values(), default=None)
        return [index for index, signs in likeness.items() if signs == best]


def _known_paths(kind: str, names: Sequence[str], roles: Sequence[str]) -> Iterator[tuple[int, str]]:
    yield from enumerate(names)
    if kind != SCALE_MAPS:
        yield from enumerate(map(folder_name, names))
        return
    for adapt in (str, plain_stem, csrnet_stem, p2pnet_stem):
        for index, stem in enumerate(unique_stems(names, roles, adapt)):
            yield index, f"{stem}.jpg"


def _without_zeros(stem: str) -> str:
    """A spreadsheet makes 7 of 007."""
    return stem.lstrip("0") if stem.isdecimal() else stem
