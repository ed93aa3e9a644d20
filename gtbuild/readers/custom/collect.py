"""Reading a folder of label files, and giving each photo its own labels.

Every file, row and shape ends as a mark of a photo, is counted under a reason, or stops the build.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import natural_key, suffix_of
from gtbuild.manifest import Manifest
from gtbuild.photo_files import UNREADABLE_SUFFIXES, is_photo
from gtbuild.readers import layout
from gtbuild.readers.custom.formats import EMPTY, SPLIT_TABLE, SUFFIXES, LabelReader
from gtbuild.readers.custom.frames import FrameFinder
from gtbuild.readers.custom.marks import Categories, LabelFile, Marks, NotLabelsError, as_option
from gtbuild.readers.custom.photos import Photos, common_length, path_parts
from gtbuild.readers.custom.splits import is_held_out, split_in_name
from gtbuild.readers.custom.stated_splits import StatedSplits
from gtbuild.readers.custom.tables.cells import open_sheets
from gtbuild.readers.custom.tools import yolo
from gtbuild.readers.label_file import check_decoded, open_text, read_json, read_text
from gtbuild.records import NO_PHOTO, Skipped

NOT_LABELS = "files that are not labels"
_OTHER_FORMAT = "label files of another format"
_A_NOTE = "is a note"
_EMPTY = "is empty"
_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "_classes.txt")
_SIDECARS = ("xmp", "aae", "mov", "mp4", "pp3", "dop", *UNREADABLE_SUFFIXES)  # Kept beside a photo.
_LIST_SUFFIXES = ("txt", "list", "lst", "csv", "tsv", "xlsx", "json")
_LIST_CHARACTERS = 2**24  # Enough for 100,000 paths. A longer file holds labels.
_JSON_OF_NAMES = re.compile(r'\s*(\[\s*"|\{\s*"(train|val|test))')  # A list of names, or one for each split.
_SPLITS_IN_JSON = re.compile(
    rb'''"(train|val|test)\w*"\s*:\s*\[\s*["\d]|\A\W*"[^"]+"\s*:\s*"(train|val|test)\w*"''', re.IGNORECASE
)
_JSON_START_BYTES = 2**12
_DARKNET_LIST = re.compile(r"^[ \t]*(train|valid|test)[ \t]*=[ \t]*(.*\S)", re.MULTILINE)
# Notes, and the detector's output that MOTChallenge ships beside its labels.
_NOTES = re.compile(
    r"(.*/)?((read.?me|licen[cs]e|copying|notice|citation|changelog)[^/]*|det/det\.txt)", re.I
)


def list_label_files(
    manifest: Manifest, files: list[str], labels_root: Path | None, suffixes: Sequence[str]
) -> list[str]:
    """The files that may hold labels: those of `--labels` or the manifest, else all below the root."""
    if labels_root:
        files = layout.list_files(labels_root, manifest)
        if labels_root.is_file():
            return files
    elif manifest.labels:
        files = [file.path for file in layout.match(files, manifest.labels, ())]
    # Excel keeps a `~$name` file beside each open workbook.
    paths = [path for path in files if suffix_of(path) in suffixes and "/~$" not in path]
    return sorted(paths, key=natural_key)


class LabelCollection:
    """The labels of a data set. Its dicts go by the names of the photos."""

    def __init__(self, photos: Photos, manifest: Manifest, skipped: Skipped) -> None:
        self.photos = photos
        self.manifest = manifest
        self.skipped = skipped
        self.splits = StatedSplits(photos, manifest, skipped)
        self.marks: dict[str, Marks] = {}
        self.paths: dict[str, str] = {}  # Of the files that the marks came from.
        self.errors: dict[str, GtbuildError] = {}
        self.tracked: set[str] = set()  # Photos whose labels came in a video format.
        self.left_out: Counter[str] = Counter()  # Rows and shapes that are no marks, by reason.
        self.readings: Counter[str] = Counter()  # How many files were understood in each way.
        self.other_folders: Counter[tuple[str, str]] = (
            Counter()
        )  # Photos, by the labels' folder and their own.
        self.last_file: LabelFile | None = None
        self._reader = LabelReader(photos, manifest)
        self._not_labels: dict[str, str] = {}  # Why, by path.
        self._unknown_files: set[str] = set()  # With a suffix that no reader knows.

    @cached_property
    def _frames(self) -> FrameFinder:
        return FrameFinder(self.photos)

    def read(self, files: list[str], labels_root: Path | None) -> None:
        """Read the labels among `files`, which are all those below the root, or those in `labels_root`."""
        label_files = list_label_files(self.manifest, files, labels_root, SUFFIXES)
        beside = layout.list_files(labels_root, self.manifest) if labels_root else []
        self.photos.note_label_files(label_files)
        # Class names and splits hold wherever they lie, even if --labels points at one folder or file.
        described = {path for path in sorted({*files, *beside}) if self._read_description(path)}
        described |= self.splits.lists_read
        for path in label_files:
            if path not in described:
                self._read_file(path, is_chosen=labels_root is not None and labels_root.is_file())
        for photo in self.errors.keys() & self.marks.keys():
            if isinstance(self.errors[photo], NotLabelsError):  # It matters only without labels.
                del self.errors[photo]
        photo_paths = {self.photos.root + name for name in self.photos.names}
        unread = set(beside or ([] if self.manifest.labels else files)) - photo_paths - described
        self._unknown_files = unread - set(label_files)
        for path in sorted(self._unknown_files | self._not_labels.keys(), key=natural_key):
            self.skipped.add(NOT_LABELS, self.photos.label_name(path))
            self.splits.note_unread(path)

    @property
    def fold_table(self) -> str | None:
        """A table with a column of folds for cross-validation, if there is one."""
        return self._reader.fold_table

    def class_name(self, wanted: str) -> str:
        """The name of a class that `--class` gives by its YOLO number. Any other stays as it is."""
        for project in self._reader.projects.values():
            name_of = {str(number): name for number, name in project.names.items()}
            if self.readings["yolo"] and wanted in name_of and wanted not in name_of.values():
                return name_of[wanted]
        return wanted

    def why_no_labels(self) -> str | None:
        """For a set in which no photo got labels. None if no file could hold any heads."""
        if NO_PHOTO in self.skipped.by_reason:
            return f"its labels are for {some_of(self.skipped.by_reason[NO_PHOTO])}"
        reasons = [reason for reason in self._not_labels.values() if not reason.endswith((_A_NOTE, _EMPTY))]
        unknown = [path for path in sorted(self._unknown_files) if not _NOTES.fullmatch(path)]
        reasons += [f"{path}: is in no known format" for path in unknown]
        reasons += [f"{name}: is in another format" for name in self.skipped.by_reason.get(_OTHER_FORMAT, [])]
        return some_of(reasons, 2) or None

    def refuse_unread_labels(self) -> None:
        """Keep a photo from counting as empty while a file of an unknown kind is named after it."""
        for path in sorted(self._unknown_files):
            photo = None if suffix_of(path) in _SIDECARS else self.photos.of_file(path)
            if photo and photo not in self.marks:
                message = f"{path}: may hold the labels of {photo} in an unknown format; convert or move it"
                self.errors.setdefault(photo, GtbuildError(message))

    def _read_description(self, path: str) -> bool:
        """Read a file that names classes or states splits. False for any other file."""
        name = os.path.basename(path).lower()
        if name in _CLASS_LISTS or path.endswith("/gt/labels.txt"):
            read = self._read_class_list
        elif suffix_of(name) in ("yaml", "yml"):
            read = self._read_yaml
        elif suffix_of(name) == "data":
            read = self._read_darknet_settings
        elif _may_list_photos(os.path.basename(path)) or self._json_states_splits(path):
            read = self._read_photo_list
        else:
            return False
        with blaming(path, "a list of classes or of splits"):
            return read(path)

    def _json_states_splits(self, path: str) -> bool:
        """Whether a JSON file of any name starts with lists of splits, or with a split for each photo."""
        if suffix_of(path) != "json" or self.photos.lies_among_own_files(path):
            return False
        with blaming(path, "JSON"), open(path, "rb") as file:
            return bool(_SPLITS_IN_JSON.search(file.read(_JSON_START_BYTES)))

    def _read_class_list(self, path: str) -> bool:
        text = read_text(path, self.manifest.encoding)
        check_decoded(text)
        names = [line.strip() for line in text.splitlines()]
        self._reader.projects[path] = yolo.YoloProject(dict(enumerate(names)))
        return True

    def _read_photo_list(self, path: str) -> bool:
        if self.photos.of_file(path):  # `test_1.txt` holds the labels of `test_1.jpg`.
            return False
        if suffix_of(path) == "xlsx":
            rows = [row for sheet in open_sheets(path, "") for row in sheet.rows]
            return self.splits.read_list(path, [" ".join(row) for row in rows])
        with open_text(path, self.manifest.encoding) as file:
            text = file.read(_LIST_CHARACTERS)
        if suffix_of(path) != "json":
            return self.splits.read_list(path, text.splitlines())
        may_state_splits = _JSON_OF_NAMES.match(text) or self._json_states_splits(path)
        if not may_state_splits and "split" not in os.path.basename(path).lower():
            return False
        content = read_json(path, self.manifest.encoding)
        if isinstance(content, list):
            return self.splits.read_list(path, [str(name) for name in content if isinstance(name, str | int)])
        return self.splits.read_settings(path, content)

    def _read_darknet_settings(self, path: str) -> bool:
        """`obj.data` names the lists of photos in lines such as `train = data/day.txt`."""
        with open_text(path, self.manifest.encoding) as file:
            lists = dict(_DARKNET_LIST.findall(file.read(_LIST_CHARACTERS)))
        # Darknet scores on `valid`, so its users often put their test list there.
        if split_in_name(path_parts(lists.get("valid", ""))[-1]) == "test":
            lists.setdefault("test", lists["valid"])
        return self.splits.read_settings(path, lists)

    def _read_yaml(self, path: str) -> bool:
        import yaml

        text = read_text(path, self.manifest.encoding)
        if not re.search(r"""\b(names|kpt_shape|train|val|test)["']?\s*:""", text, re.IGNORECASE):
            return False  # The settings of some other program.
        settings = yaml.safe_load(text)
        is_project = isinstance(settings, dict) and bool({"names", "kpt_shape"} & settings.keys())
        if is_project:
            self._reader.projects[path] = yolo.project_of(settings)
        return self.splits.read_settings(path, settings) or is_project

    def _read_file(self, path: str, is_chosen: bool) -> None:
        own_photo = None
        try:
            with blaming(path, f"a .{suffix_of(path)} file of labels"):
                own_photo = self.photos.of_file(path)
                if not own_photo and not is_chosen and _NOTES.fullmatch(path):
                    raise NotLabelsError(_A_NOTE)
                file = self._reader.read(path)
                if file.format == EMPTY and not own_photo and not self.photos.lies_among_own_files(path):
                    raise NotLabelsError(_EMPTY)
        except GtbuildError as error:
            is_not_labels = isinstance(error, NotLabelsError)
            if is_not_labels:
                self._not_labels[path] = str(error)
            if own_photo and (own_photo not in self.errors or not is_not_labels):
                self.errors[own_photo] = error  # One photo's bad file stops no other photo.
            elif not is_not_labels:
                raise
            return
        if self.manifest.format in ("auto", file.format) or file.format in (EMPTY, SPLIT_TABLE):
            with blaming(path, "labels"):
                self._add_file(path, file, own_photo)
        else:
            self.skipped.add(_OTHER_FORMAT, self.photos.label_name(path))

    def _add_file(self, path: str, file: LabelFile, own_photo: str | None) -> None:
        *folders, name = self.photos.label_name(path).split("/")
        file_split = self.splits.split_of_folders(folders)
        if not file_split and not file.one_photo:
            file_split = self.splits.split_of_file(name)
        holds_out = any(map(is_held_out, folders if file.one_photo else [*folders, name]))
        self.left_out += file.left_out
        is_paired = False
        for marks, photo in self._pair(path, file, own_photo):
            if photo is None:
                self._count_unpaired(marks, self.photos.label_name(path))
                continue
            self._compare_folders(photo, path, marks, by_file_name=file.one_photo and photo == own_photo)
            self._state_split(photo, marks, file)
            if file_split:
                self.splits.state(photo, file_split, implied=True)
            elif holds_out:
                self.splits.held_out[photo] = self.photos.label_name(path)
            if file.format != SPLIT_TABLE:
                self._add_marks(photo, path, marks, may_merge=file.format == "table")
                is_paired = True
            if file.first_frame is not None:
                self.tracked.add(photo)
        if is_paired and file.format != EMPTY:
            self.readings[file.format + as_option(file.columns)] += 1
            self.last_file = file

    def _pair(self, path: str, file: LabelFile, own_photo: str | None) -> Iterator[tuple[Marks, str | None]]:
        references = [_reference(marks) for marks in file.photos]
        if not file.one_photo:
            self.photos.note_references(filter(None, references))
        views = {marks.view for marks in file.photos if marks.frame is not None}
        frames = {view: self._frames.photos_of(file, path, view) for view in views}
        for marks, reference in zip(file.photos, references, strict=True):
            if marks.frame is not None:
                yield marks, frames[marks.view].get(marks.frame)
            elif file.one_photo and own_photo:
                yield marks, own_photo
            else:
                yield marks, self.photos.named(reference, path, marks.split) if reference else None

    def _compare_folders(self, photo: str, path: str, marks: Marks, by_file_name: bool) -> None:
        """A label file's own folder may be called anything, such as `export`, so it is only reported."""
        reference = "" if by_file_name else _reference(marks) or ""
        if len(path_parts(reference)) > 1:
            self.photos.check_folders(photo, marks.photo or "")
            folders = self.photos.other_folders(photo, reference, with_root=True)
        else:
            folders = self.photos.other_folders(photo, self.photos.label_name(path))
        if folders:
            self.other_folders[folders] += 1

    def _count_unpaired(self, marks: Marks, label_name: str) -> None:
        if marks.frame is None:
            check_decoded(marks.photo or "")
            self.skipped.add(NO_PHOTO, _reference(marks) or label_name)
        else:
            view = f" of view {marks.view}" if marks.view else ""
            self.skipped.add(NO_PHOTO, f"frame {marks.frame}{view} in {label_name}")
        self.left_out["labels whose photo is not there"] += len(marks)

    def _state_split(self, photo: str, marks: Marks, file: LabelFile) -> None:
        word = str(marks.split or "")
        split = self.splits.split_named(word)
        if split:
            self.splits.state(photo, split)
        elif is_held_out(word):
            self.splits.held_out[photo] = word
        elif word and file.format in ("table", SPLIT_TABLE):  # CVAT calls a subset `default`, or anything.
            raise GtbuildError(f"the split {word[:40]!r} of {photo} is not train, val or test; rename it")

    def _add_marks(self, photo: str, path: str, marks: Marks, may_merge: bool) -> None:
        other = self.marks.get(photo)
        if other is not None and not len(marks):
            other.may_be_unlabelled &= marks.may_be_unlabelled
            return
        if other is not None and len(other):
            is_same_file = self.paths[photo] == path
            if not (is_same_file and may_merge and _are_spellings(other, marks)):
                where = "twice" if is_same_file else f"and so does {self.paths[photo]}"
                raise GtbuildError(f"labels {photo} {where}. Keep one, or choose with --labels or --format.")
            marks = _merged(other, marks)
        self.marks[photo] = marks
        self.paths[photo] = path


def _may_list_photos(name: str) -> bool:
    if "." in name and suffix_of(name) not in _LIST_SUFFIXES:
        return False
    return bool(split_in_name(name)) or is_held_out(name) or "split" in name.lower()


def _reference(marks: Marks) -> str | None:
    """In a table of several cameras, the view tells which folder a photo's name is in."""
    if marks.photo and marks.view and len(path_parts(marks.photo)) == 1:
        return f"{marks.view}/{marks.photo}"
    return marks.photo


def _are_spellings(one: Marks, other: Marks) -> bool:
    """Whether two names are one photo's: `A.JPG` and `images/a.jpg` are, `1/a.jpg` and `2/a.jpg` not."""
    *folders, name = path_parts(_reference(one) or "")
    *other_folders, other_name = path_parts(_reference(other) or "")
    if is_photo(name) and is_photo(other_name) and suffix_of(name) != suffix_of(other_name):
        return False
    shared = common_length(folders[::-1], other_folders[::-1])
    return one.view == other.view and shared == min(len(folders), len(other_folders))


def _merged(one: Marks, other: Marks) -> Marks:
    annotators = [marks.annotators for marks in (one, other) if marks.annotators]
    return replace(
        one,
        points_xy=np.concatenate([one.points_xy, other.points_xy]),
        sides_wh=np.concatenate([one.sides_wh, other.sides_wh]),
        kinds=np.concatenate([one.kinds, other.kinds]),
        classes=Categories.joined([one.classes, other.classes]),
        tracks=None,
        annotators=Categories.joined(annotators) if len(annotators) == 2 else None,
    )
