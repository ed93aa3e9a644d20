"""The splits that a data set states: in its labels, in lists of photos, in `data.yaml`, or by its folders."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import suffix_of
from gtbuild.manifest import Manifest
from gtbuild.photo_files import is_photo
from gtbuild.readers.custom.photos import Photos, stem_of
from gtbuild.readers.custom.splits import is_held_out, split_in_name, split_in_words, split_named
from gtbuild.readers.custom.tables.numbers import as_number
from gtbuild.readers.label_file import check_decoded, read_text
from gtbuild.records import Skipped

NO_SPLIT = "photos in no split, where others have one"
_LINES_TO_TRY = 20
_NAME_AND_WORD = re.compile(r"(.*[^\s,;])[\s,;]+(\w+)")
_LABEL_FILE = re.compile(r"(.*[/\\])?([^\s,;]+)\.(txt|xml|json|mat|npy)")
_LIST_START_BYTES = 2**16
_DATA_SUFFIXES = ("txt", "csv", "tsv", "list", "lst", "json", "jsonl", "toml", "xml", "pkl", "pickle")
_NWPU_LINE = re.compile(r"\d+ \d \d")  # An id, and codes for the light and the crowd.


@dataclass
class StatedSplits:
    """Collects statements while the files are read. `complete` then gives each photo its split."""

    photos: Photos
    manifest: Manifest
    skipped: Skipped
    stated: dict[str, str] = field(default_factory=dict)  # By a column, a list or `data.yaml`. These win.
    implied: dict[str, str] = field(default_factory=dict)  # By the name or the folder of a label file.
    held_out: dict[str, str] = field(default_factory=dict)  # By a file such as `eval.txt`: its name.
    lists_read: set[str] = field(default_factory=set)
    _unread_lists: dict[str, str] = field(default_factory=dict)  # The path, by each word in such a file.
    _lost_settings: str | None = None  # A `data.yaml` whose paths lead to no photo.

    def split_named(self, word: str) -> str | None:
        """Also knows the words in the manifest's `split_of`."""
        own_words = {own.lower(): split for own, split in self.manifest.split_of.items()}
        return own_words.get(word.strip().lower()) or split_named(word)

    def split_of_folders(self, folders: Sequence[str]) -> str | None:
        return next(filter(None, map(self.split_named, reversed(folders))), None)

    def split_of_file(self, name: str) -> str | None:
        """The split that a file's name states, as `instances_val.json` does."""
        return self.split_named(name.rsplit(".", 1)[0]) or split_in_name(name)

    def state(self, photo: str, split: str, implied: bool = False) -> None:
        splits = self.implied if implied else self.stated
        if splits.setdefault(photo, split) != split:
            raise GtbuildError(f"{photo} is in two splits, {splits[photo]} and {split}; keep it in one")

    def read_list(self, path: str, lines: Sequence[str]) -> bool:
        """Take a split from a list of photos, such as `train.txt`. False if the file is no such list."""
        name = os.path.basename(path)
        split = self.split_of_file(name)
        if not split and not is_held_out(name):
            return self._read_pairs(path, lines)
        references = [self._listed_photo(line) for line in lines if line.strip()]
        first = references[:_LINES_TO_TRY]
        is_list = None not in first and any(map(self.photos.has_name, filter(None, first)))
        if not is_list:
            return False
        for photo in self._resolve(list(filter(None, references)), path, split):
            if split:
                self.state(photo, split)
            else:
                self.held_out[photo] = name
        return True

    def _read_pairs(self, path: str, lines: Sequence[str]) -> bool:
        """Take the splits from lines such as `a.jpg,test`. False if the file holds anything else."""
        pairs = [_NAME_AND_WORD.fullmatch(line.strip()) for line in lines if line.strip()]
        stated = [(pair[1], self.split_named(pair[2])) for pair in pairs if pair]
        if not pairs or len(stated) < len(pairs):
            return False
        if not all(split and self.photos.has_name(reference) for reference, split in stated[:_LINES_TO_TRY]):
            return False
        for reference, split in stated:
            if split is None:
                raise GtbuildError(f"the split of {reference} is not train, val or test; rename it")
            for photo in self._resolve([reference], path, split):
                self.state(photo, split)
        return True

    def read_settings(self, path: str, settings: Any) -> bool:
        """Take the splits from YOLO's `data.yaml`, or from JSON like it. False if it states none."""
        if not isinstance(settings, dict):
            return False
        if isinstance(settings.get("splits"), dict):
            return self.read_settings(path, settings["splits"])
        pairs = [f"{name},{word}" for name, word in settings.items() if isinstance(word, str)]
        if len(pairs) == len(settings) and self._read_pairs(path, pairs):
            return True
        photos_of: dict[str, set[str]] = defaultdict(set)
        for key, entries in settings.items():
            split = self.split_named(str(key))
            for entry in entries if isinstance(entries, list) else [entries]:
                if split and type(entry) in (str, int):
                    photos_of[split].update(
                        self._photos_of_entry(str(entry), path, settings.get("path"), split)
                    )
        if isinstance(settings.get("train"), str) and len(photos_of) > 1 and not any(photos_of.values()):
            self._lost_settings = path
        # YOLO demands a `val`, so a set without one repeats another split there.
        if photos_of.get("val") in (photos_of.get("train", ()), photos_of.get("test", ())):
            del photos_of["val"]
        for split, photos in photos_of.items():
            for photo in sorted(photos):
                self.state(photo, split)
        return any(photos_of.values())

    def note_unread(self, path: str) -> None:
        """Remember the words in a file that no reader understood, if its name or folder speaks of splits."""
        *folders, name = self.photos.label_name(path).split("/")
        speaks_of_splits = (
            self.split_of_file(name) or self.split_of_folders(folders[-1:]) or "split" in name.lower()
        )
        if (
            speaks_of_splits
            and suffix_of(name) in _DATA_SUFFIXES
            and not self.photos.lies_among_own_files(path)
        ):
            with blaming(path, "a list of splits"), open(path, "rb") as file:
                text = file.read(_LIST_START_BYTES).decode(errors="replace")
            self._unread_lists |= dict.fromkeys(re.findall(r"[\w.-]+", text), path)

    def complete(self, names: Sequence[str]) -> dict[str, str]:
        """The split of each of these photos, or nothing if none has one. Photos left without are skipped."""
        known = self._by_file_name(names) | self._by_folder(names) | self.implied | self.stated
        splits = {name: known[name] for name in names if name in known}
        rest = [name for name in names if name not in splits]
        self._refuse_held_out(rest, len(names))
        self._refuse_unread_lists(rest)
        if not splits and self._lost_settings:
            raise GtbuildError(
                f"{self._lost_settings}: states splits, but no photo is found under their paths; correct them"
            )
        if not splits:
            return {}
        if "train" not in splits.values():  # Only what is held out is stated, so the rest is for training.
            return splits | dict.fromkeys(rest, "train")
        folders_with_a_split = set(map(os.path.dirname, splits))
        self._refuse_unknown(set(map(os.path.dirname, rest)) - folders_with_a_split - {""})
        for name in rest:
            self.skipped.add(NO_SPLIT, name)
        return splits

    def _refuse_held_out(self, rest: Sequence[str], photo_count: int) -> None:
        """Never train on a folder or list such as `eval`, unless it is the whole data set."""
        places = [self.held_out.get(name) or os.path.dirname(name) for name in rest]
        held_out = list(filter(is_held_out, places))
        if len(held_out) < photo_count:
            self._refuse_unknown(set(held_out))

    def _refuse_unread_lists(self, rest: Sequence[str]) -> None:
        for photo in rest if self._unread_lists else ():
            last_word = photo.replace("/", " ").split()[-1]
            stem = stem_of(last_word)
            path = self._unread_lists.get(last_word) or (
                not stem.isdecimal() and self._unread_lists.get(stem)
            )
            if path:
                raise GtbuildError(
                    f"{path}: seems to state the split of {photo}, in a form that gtbuild does not read. "
                    "Write a table with the columns image and split (train, val or test), or move it away"
                )

    def _by_file_name(self, names: Sequence[str]) -> dict[str, str]:
        """`test_1.jpg` states a split only if every photo is named so, and not all for the same split."""
        splits = {}
        for name in names:
            split = split_in_name(os.path.basename(name))
            if not split:
                return {}
            splits[name] = split
        return splits if len(set(splits.values())) > 1 else {}

    def _by_folder(self, names: Sequence[str]) -> dict[str, str]:
        folders = {name: name.split("/")[-2::-1] for name in names}  # The innermost comes first.
        distinct = {folder for own in folders.values() for folder in own}
        # `train_day` is a split beside `test_night`, but `train_station` alone is a place.
        by_word = {folder: split_in_words(folder) for folder in distinct}
        named_splits = set(by_word.values()) - {None}
        trust_words = len(named_splits) > 1 or any(map(is_held_out, distinct))
        exact = {folder: self.split_named(folder) for folder in distinct}
        splits = {}
        for name, own in folders.items():
            named = [exact[folder] for folder in own] + [by_word[folder] for folder in own if trust_words]
            if any(named):
                splits[name] = next(filter(None, named))
        return splits

    def _refuse_unknown(self, places: set[str]) -> None:
        if places:
            raise GtbuildError(
                f"{self.photos.root}: nothing says which split the photos of {some_of(sorted(places))} are "
                "in. Rename it to train, val or test, or move it away. A manifest can also name it, as in "
                'split_of = { eval = "test" }'
            )

    def _listed_photo(self, line: str) -> str | None:
        """The photo that a list's line starts with. None for a row of labels, and empty for a comment."""
        line = line.strip()
        if line.startswith("#"):
            return ""
        label_file = _LABEL_FILE.fullmatch(line)
        if label_file and len(line.split()) == 1:  # It stands for the photo of the same name.
            return (label_file[1] or "") + label_file[2]
        numbers_after_a_separator = re.findall(r"[\s,;]-?\d", line)
        if self.photos.has_name(line) and len(numbers_after_a_separator) < 2:
            return line
        cells = re.split(r"[\s,;]+", line.replace('"', ""))
        # A name with spaces runs up to its suffix.
        name_cells = next((index + 1 for index, cell in enumerate(cells) if is_photo(cell)), 1)
        numbers = [cell for cell in cells[name_cells:] if as_number(cell) is not None]
        if len(numbers) < 2 or _NWPU_LINE.fullmatch(line):
            return " ".join(cells[:name_cells])
        return None

    def _resolve(self, references: Sequence[str], path: str, split: str | None) -> Iterator[str]:
        self.photos.note_references(references)
        for reference in references:
            photo = self.photos.named(reference, path, split)
            if photo:
                self.photos.check_folders(photo, reference)
                yield photo
            else:
                check_decoded(reference)
                self.skipped.add("listed names without a photo", reference)

    def _photos_of_entry(self, entry: str, path: str, base: object, split: str) -> list[str]:
        """An entry is a folder, a list of photos, or one photo."""
        check_decoded(entry)
        place = None if is_photo(entry) else self._locate(entry, os.path.dirname(path), str(base or ""))
        if place is None:
            return list(self._resolve([entry], path, split))
        if os.path.isdir(place):
            return [name for name in self.photos.names if (self.photos.root + name).startswith(place + "/")]
        self.lists_read.add(place)
        lines = read_text(place, self.manifest.encoding).splitlines()
        return list(self._resolve(list(filter(None, map(self._listed_photo, lines))), place, split))

    def _locate(self, entry: str, folder: str, base: str) -> str | None:
        """Find a path that may have been written for another machine, by dropping its first folders."""
        parts = [
            part for part in f"{base}/{entry}".replace("\\", "/").split("/") if part not in ("", ".", "..")
        ]
        for dropped in range(len(parts)):
            if dropped and split_named(parts[dropped - 1]):
                break  # `images` is not `valid/images`.
            for start in (folder, self.photos.root, os.path.dirname(self.photos.root[:-1])):
                place = os.path.join(start, *parts[dropped:]).replace(os.sep, "/")
                if os.path.exists(place):
                    return place
        return folder if entry.strip("/") == "." else None
