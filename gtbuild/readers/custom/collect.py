"""Reading a folder of label files, and giving each photo its own labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gtbuild.errors import GtbuildError, blaming, some_of
from gtbuild.files import natural_key, suffix_of
from gtbuild.manifest import Manifest
from gtbuild.readers import layout
from gtbuild.readers.custom.formats import EMPTY, SPLIT_LIST, LabelReader
from gtbuild.readers.custom.marks import LabelFile, Marks, NotLabelsError, as_option
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.splits import split_in_name, split_in_path, split_named
from gtbuild.readers.custom.yolo import read_class_lists
from gtbuild.records import NO_PHOTO, Skipped


def list_label_files(
    manifest: Manifest, files: list[str], labels_root: Path | None, suffixes: Sequence[str]
) -> list[str]:
    if labels_root:
        files = layout.list_files(labels_root, manifest)
        if labels_root.is_file():
            return files
    elif manifest.labels:
        files = [file.path for file in layout.match(files, manifest.labels, ())]
    # Excel keeps a `~$name` file beside each open workbook.
    return sorted(
        (path for path in files if suffix_of(path) in suffixes and "/~$" not in path), key=natural_key
    )


@dataclass
class Collection:
    """The labels read so far. All dicts go by photo."""

    photos: Photos
    skipped: Skipped
    marks: dict[str, tuple[str, Marks]] = field(default_factory=dict)  # With the file that they came from.
    splits: dict[str, str] = field(default_factory=dict)
    errors: dict[str, GtbuildError] = field(default_factory=dict)
    readings: Counter[str] = field(default_factory=Counter)
    last: LabelFile | None = None
    _others: list[str] = field(default_factory=list)  # Why files were passed over.

    def read(self, label_files: list[str], manifest: Manifest, where: Path) -> None:
        lists = read_class_lists(label_files)
        reader = LabelReader(self.photos, manifest.columns, lists)
        for path in (path for path in label_files if path not in lists):
            self._read_file(path, reader, manifest.format)
        # A file that is no label file at all matters only to a photo that has no other.
        self.errors = {
            p: e for p, e in self.errors.items() if p not in self.marks or not isinstance(e, NotLabelsError)
        }
        if not self.marks and not self.errors:
            strays = self.skipped.by_reason.get(NO_PHOTO)
            reasons = [f"its labels are for {some_of(strays)}"] if strays else self._others
            why = some_of(reasons, 2) or "found no file with any heads; point --labels at them"
            raise GtbuildError(f"{where}: has no labels for photos such as {self.photos.names[0]}: {why}")

    def _read_file(self, path: str, reader: LabelReader, wanted_format: str) -> None:
        own_photo = None
        try:
            with blaming(path, f"a .{suffix_of(path)} file of labels"):
                own_photo = self.photos.of_file(path)
                if not own_photo and suffix_of(path) in ("mat", "npy"):
                    raise NotLabelsError("is not named after any photo")
                file = reader.read(path)
                if wanted_format in ("auto", file.format) or file.format in (EMPTY, SPLIT_LIST):
                    self._add_file(path, file, own_photo if file.one_photo else None)
        except GtbuildError as error:
            if own_photo and own_photo not in self.marks:  # One photo's bad file stops no other photo.
                self.errors[own_photo] = error
            elif isinstance(error, NotLabelsError):
                self.skipped.add("files that are not labels, or have no photo", self.photos.label_name(path))
                self._others.append(str(error))
            else:
                raise

    def _add_file(self, path: str, file: LabelFile, own_photo: str | None) -> None:
        *folders, name = self.photos.label_name(path).split("/")
        file_split = split_in_path(folders) or (None if file.one_photo else split_in_name(name))
        paired = False
        for marks in file.photos:
            photo = own_photo or (marks.photo and self.photos.named(marks.photo, path, marks.split))
            if not photo:
                self.skipped.add(NO_PHOTO, marks.photo or self.photos.label_name(path))
                continue
            if split := split_named(str(marks.split)) or file_split:
                self._set_split(photo, split)
            if file.format != SPLIT_LIST:
                self._add_marks(photo, path, marks)
                paired = True
        if paired and file.format != EMPTY:
            self.readings[file.format + as_option(file.columns)] += 1
            self.last = file

    def _set_split(self, photo: str, split: str) -> None:
        if self.splits.setdefault(photo, split) != split:
            raise GtbuildError(f"{photo} is in two splits, {self.splits[photo]} and {split}; keep it in one")

    def _add_marks(self, photo: str, path: str, marks: Marks) -> None:
        other_path, other = self.marks.get(photo, (None, None))
        if other and len(other.boxes) and len(marks.boxes):
            where = "twice" if other_path == path else f"and so does {other_path}"
            raise GtbuildError(f"labels {photo} {where}. Keep one, or choose with --labels or --format.")
        if not other or len(marks.boxes):
            self.marks[photo] = (path, marks)
