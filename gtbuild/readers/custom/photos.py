"""Finding the photo that a label file means. A label never goes to a folder that contradicts it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import natural_key, suffix_of
from gtbuild.images import read_shape
from gtbuild.photo_files import is_photo, without_converted
from gtbuild.readers.custom.marks import folded
from gtbuild.readers.custom.splits import split_in_name, split_in_path, split_named

_LABEL_AFFIXES = re.compile(r"^gt_|[_-](ann|gt|labels?|points|annotations?)$")
_LABEL_FOLDERS = re.compile(r"gt|ground.?truth|labels?|annotations?|masks?|density(.?maps?)?")
# Folders that say what kind of file is in them, and nothing about which camera or place it shows.
_GENERIC_FOLDERS = re.compile(
    rf"{_LABEL_FOLDERS.pattern}|(jpeg)?images?|imgs?|img1|photos?|pictures?|frames|data(set)?|jsons?|mats|\.*"
)
# Label Studio puts a code before an upload's name, turns its spaces into `_` and drops its punctuation.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_UPLOAD_DROPS = re.compile(r"[^-\w.]")
# Paths that start at a drive, a server or outside the data set, and the folders that tools put uploads in.
_FROM_ELSEWHERE = re.compile(r"^([/~]|\.\./|\w+:)|(^|/)(uploads?|obj_\w+_data|task_\w+)/")
_MANY_NAMESAKES = 16


class AmbiguousNameError(GtbuildError):
    """Several photos fit a name."""


def path_parts(path: str) -> list[str]:
    """The folders and the name of a path from any operating system, folded."""
    return folded(path).replace("\\", "/").split("/")


def common_length(one: Sequence[str], other: Sequence[str]) -> int:
    """How many first items two sequences share."""
    return len(list(takewhile(bool, map(eq, one, other, strict=False))))


def stem_of(name: str) -> str:
    """A name without its suffix, if that is a photo's: `a.1` stays as it is."""
    return name.rpartition(".")[0] if is_photo(name) else name


def _alias(stem: str) -> str:
    """What spreadsheets and Label Studio leave of a photo's name."""
    if stem.isdecimal():
        return stem.lstrip("0")
    return _UPLOAD_DROPS.sub("", stem.replace(" ", "_"))


def _places(folders: Iterable[str]) -> set[str]:
    """The folders that tell one camera, place or split from another."""
    return {split_named(folder) or folder for folder in folders if not _GENERIC_FOLDERS.fullmatch(folder)}


def _without_splits(places: set[str]) -> set[str]:
    return {place for place in places if not split_named(place)}


def _without_numbers(folders: Iterable[str]) -> set[str]:
    return {re.sub(r"\d+", "#", folder) for folder in folders if not folder.isdecimal()}


class Photos:
    """The photos below a folder, by their names relative to it."""

    def __init__(self, root: Path, files: Sequence[str], labels_root: Path | None) -> None:
        self.root = Path(os.path.abspath(root)).as_posix().rstrip("/") + "/"
        top = Path(os.path.abspath(labels_root or root))
        self._labels_top = (top if top.is_dir() else top.parent).as_posix().rstrip("/") + "/"
        found = [
            path.removeprefix(self.root) for path in files if is_photo(path) and path.startswith(self.root)
        ]
        self.names = sorted(without_converted(found), key=natural_key)
        self._parts = {name: path_parts(name) for name in self.names}
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_alias: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, (*folders, last) in self._parts.items():
            stem = stem_of(last)
            self._by_stem[stem].append(name)
            self._by_alias[_alias(stem)].append(name)
            for folder in set(folders):
                self._by_folder[stem, folder].append(name)
        self._root_places = _places(path_parts(self.root)[-2:])
        self._photo_places = _places({folder for _, folder in self._by_folder})
        self.names_repeat = len(self._by_stem) < len(self.names)  # Then a name alone identifies no photo.
        self._label_places: set[str] = set()
        self._own_file_votes: Counter[tuple[str, str]] = Counter()
        self._shapes: dict[str, tuple[int, int] | None] = {}

    def label_name(self, label_file: str) -> str:
        return label_file.removeprefix(self._labels_top)

    def note_label_files(self, label_files: Sequence[str]) -> None:
        """Learn which folders hold label files, and in which of them the files are named after photos."""
        self.note_references(map(self.label_name, label_files))
        for path in label_files:
            has_namesake = bool(self._namesakes(path_parts(path)[-1]))
            self._own_file_votes[os.path.dirname(path), suffix_of(path)] += 1 if has_namesake else -1

    def note_references(self, references: Iterable[str]) -> None:
        """Learn which folders the labels speak of. Labels of other folders get no photo from those."""
        self._label_places |= _places({folder for path in references for folder in path_parts(path)[:-1]})

    def lies_among_own_files(self, label_file: str) -> bool:
        """Whether most files like this one in its folder are named after a photo."""
        return self._own_file_votes[os.path.dirname(label_file), suffix_of(label_file)] > 0

    def named(self, reference: str, label_file: str = "", split: str | None = None) -> str | None:
        """The photo that a name, a path on another machine or a link stands for."""
        if "/" in reference and reference in self._parts:
            return reference
        for text in dict.fromkeys([reference, unquote(reference), unquote(reference.partition("?")[0])]):
            *folders, last = path_parts(text)
            for name in dict.fromkeys([last, _UPLOAD_PREFIX.sub("", last)]):
                candidates = self._spelled(name)
                if candidates:
                    return self._choose(candidates, folders, name, label_file, split)
        return None

    def has_name(self, reference: str) -> bool:
        """Whether any photo, in any folder, has the name that a reference ends in."""
        name = path_parts(unquote(reference.partition("?")[0]))[-1]
        return bool(self._spelled(_UPLOAD_PREFIX.sub("", name)) or self._spelled(path_parts(reference)[-1]))

    def of_file(self, label_file: str) -> str | None:
        """The photo that a label file is named after."""
        *folders, last = path_parts(self.label_name(label_file))
        candidates = self._namesakes(last)
        return self._choose(candidates, folders, last.rpartition(".")[0], label_file) if candidates else None

    def is_folder(self, name: str) -> bool:
        """Whether this is the name of a folder of photos, such as one camera's."""
        return folded(name) in self._photo_places

    def split_of(self, name: str) -> str | None:
        return split_in_path(self._parts[name][:-1])

    def shape_hw(self, name: str) -> tuple[int, int] | None:
        """None for a damaged photo, which the build names later."""
        if name not in self._shapes:
            try:
                self._shapes[name] = read_shape(self.root + name)
            except GtbuildError:
                self._shapes[name] = None
        return self._shapes[name]

    def _spelled(self, name: str) -> list[str]:
        stem = stem_of(name)
        if stem in self._by_stem:
            return self._by_stem[stem]
        if not stem.isdecimal():
            return self._by_alias.get(stem, []) if stem else []
        has_suffix = stem != name  # A spreadsheet drops the zeros of 007, but not those of 007.jpg.
        return [] if has_suffix else self._by_alias.get(stem.lstrip("0"), [])

    def _namesakes(self, label_name: str) -> list[str]:
        stem = stem_of(label_name.rpartition(".")[0])
        return self._by_stem.get(stem) or self._by_stem.get(_LABEL_AFFIXES.sub("", stem), [])

    def contradicts(self, photo: str, folders: list[str]) -> bool:
        """Whether the folders that a label names, or lies in, are those of another photo of this name."""
        places = _places(folders)
        photo_places = _places(self._parts[photo][:-1])
        only_label = places - photo_places - self._root_places
        if not only_label:
            return False
        split = split_in_path(folders[-2:])
        if split and self.split_of(photo) not in (None, split):
            return True
        only_label = _without_splits(only_label)
        only_photo = (photo_places or self._root_places) - places
        # A folder that only the label has may be one on the labeller's machine. Three signs rule that out.
        label_folder_has_photos = only_label & self._photo_places
        differ_in_a_number = _without_numbers(only_label) & _without_numbers(photo_places - places)
        photo_folder_has_labels = only_label and only_photo & self._label_places
        return bool(label_folder_has_photos or differ_in_a_number or photo_folder_has_labels)

    def check_folders(self, photo: str, reference: str) -> None:
        """Refuse `night/a.jpg` for `day/a.jpg`. Unlike another machine's path, it describes this data set."""
        if self.other_folders(photo, reference) and not _FROM_ELSEWHERE.search(
            "/".join(path_parts(reference))
        ):
            raise GtbuildError(
                f"names {reference}, but the photo of that name is {photo}. If it is the same photo, make "
                "the folders' names agree. If not, add the missing photo or remove its lines"
            )

    def other_folders(self, photo: str, path: str, with_root: bool = False) -> tuple[str, str] | None:
        """The folders of a path and of its photo, if each names a place that the other lacks."""
        folders = path_parts(unquote(path))[:-1]
        photo_folders = self._parts[photo][:-1]
        places = _places(folders)
        photo_places = _places(photo_folders)
        if with_root and not photo_places:
            photo_folders = path_parts(self.root)[-2:-1] + photo_folders
            photo_places = self._root_places
        only_path = _without_splits(places - photo_places - self._root_places)
        only_photo = _without_splits(photo_places - places)
        return ("/".join(folders), "/".join(photo_folders)) if only_path and only_photo else None

    def _choose(
        self, candidates: list[str], folders: list[str], name: str, label_file: str, split: str | None = None
    ) -> str | None:
        """Choose among photos of one stem, for a label that names `folders` and `name`."""
        *label_folders, label_name = path_parts(self.label_name(label_file))
        label_stem = label_name.rpartition(".")[0]
        split = (
            split_named(split or "") or split_in_path(folders or label_folders) or split_in_name(label_name)
        )
        stated_folders = folders or label_folders
        if self.names_repeat and not folders:  # `cam2.csv` and `test.csv` speak of the folders of that name.
            stated_folders = label_folders + list(filter(self.is_folder, [label_stem, split or ""]))
        if len(candidates) > _MANY_NAMESAKES:  # Video folders repeat their frames' names.
            stem = stem_of(self._parts[candidates[0]][-1])
            in_a_folder = [self._by_folder.get((stem, folder)) for folder in stated_folders]
            candidates = min(filter(None, in_a_folder), key=len, default=candidates)
        candidates = [photo for photo in candidates if not self.contradicts(photo, stated_folders)]
        if len(candidates) < 2:
            return next(iter(candidates), None)
        context = Counter([*label_folders, label_stem, *folders])

        def likeness(photo: str) -> tuple[int, ...]:
            """Signs that this is the photo, the strongest first."""
            *own_folders, own_name = self._parts[photo]
            is_drawing_of_labels = any(map(_LABEL_FOLDERS.fullmatch, own_folders))
            return (
                not is_drawing_of_labels,
                common_length(own_folders[::-1], folders[::-1]),
                split is not None and self.split_of(photo) == split,
                own_name == name,
                (Counter(own_folders) & context).total(),
                bool(own_folders) and own_folders == label_folders,
            )

        scores = {photo: likeness(photo) for photo in candidates}
        top = max(scores.values())
        best = [photo for photo, score in scores.items() if score == top]
        if len(best) > 1:
            reference = "/".join([*folders, name])
            raise AmbiguousNameError(
                f"{reference} could mean {some_of(best)}; name the folder too, or rename one"
            )
        return best[0]
