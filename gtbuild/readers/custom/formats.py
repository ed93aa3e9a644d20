"""Telling by its structure which tool wrote a label file, and reading it. A table is the last resort."""

import os
import re
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Any

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from gtbuild.errors import GtbuildError
from gtbuild.files import suffix_of
from gtbuild.manifest import Manifest
from gtbuild.readers.custom.marks import LabelFile, NotLabelsError, marks, point_marks
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.splits import split_in_name, split_named, split_of_cell
from gtbuild.readers.custom.tables.cells import (
    BLOCK_CHARACTERS,
    TABLE_SUFFIXES,
    TEXT_SUFFIXES,
    Sheet,
    as_cell,
    open_sheets,
)
from gtbuild.readers.custom.tables.header import VIA_SHAPE_COLUMN, has_shape
from gtbuild.readers.custom.tables.layout import Layout, find_layout
from gtbuild.readers.custom.tables.photo_rows import read_photo_table
from gtbuild.readers.custom.tables.unnamed import find_photo_column
from gtbuild.readers.custom.tools import (
    arrays,
    cclabeler,
    coco,
    crowdhuman,
    cvat,
    label_studio,
    labelme,
    mot,
    via,
    voc,
    yolo,
)
from gtbuild.readers.label_file import open_text, read_json, read_text

SUFFIXES = (*TABLE_SUFFIXES, "json", "xml", "mat", "npy", "odgt")
FORMATS = (
    *("table", "mat", "npy", "cclabeler", "coco", "crowdhuman", "cvat"),
    *("label-studio", "labelme", "mot", "via", "voc", "yolo"),
)
EMPTY = "empty"  # An empty file goes with labels of any format.
SPLIT_TABLE = "split table"  # So does a table that only gives each photo its split.
_JSON_READERS = (
    (coco.is_coco, coco.read_coco),
    (labelme.is_labelme, labelme.read_labelme),
    (cclabeler.is_cclabeler, cclabeler.read_cclabeler),
    (via.is_via, via.read_via),
    (label_studio.is_label_studio, label_studio.read_label_studio),
)
_MOST_COLUMNS_OF_A_LIST = 3  # A photo, its split and its count. With more, there may be an x and a y.
_ROWS_TO_A_HEADER = 10
_FOLD_COLUMN = re.compile(r"(k|cv|val|test)?[ _-]?fold[ _-]?(id|no|number|index|idx)?", re.IGNORECASE)
_XML_READERS = {"annotations": cvat.read_cvat, "annotation": voc.read_voc}
_XML_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["'](?!utf)([\w.-]+)""", re.IGNORECASE)


@dataclass
class LabelReader:
    """Reads any label file. The photos tell which files belong to one photo, and what columns mean."""

    photos: Photos
    manifest: Manifest
    projects: dict[str, yolo.YoloProject] = field(default_factory=dict)  # By the file that describes each.
    fold_table: str | None = None  # The path of a table with a column of folds.

    def read(self, path: str) -> LabelFile:
        """Raises `NotLabelsError` for a file that is something else."""
        encoding = self.manifest.encoding
        match suffix_of(path):
            case "json":
                return _read_json(read_json(path, encoding))
            case "odgt":
                return crowdhuman.read_crowdhuman(read_text(path, encoding))
            case "xml":
                return _read_xml(path, encoding)
            case "mat":
                return arrays.read_mat(path, self._is_for_one_photo(path))
            case "npy":
                return self._read_npy(path)
            case suffix if suffix in TEXT_SUFFIXES:
                with open_text(path, encoding) as file:
                    start = file.read(BLOCK_CHARACTERS)
                if not start.strip(" \t\n,;") and len(start) < BLOCK_CHARACTERS:
                    return LabelFile(EMPTY, [point_marks(np.empty((0, 2)))], one_photo=True)
                if suffix == "txt" and not self.manifest.columns and yolo.is_yolo(start):
                    return yolo.read_yolo(read_text(path, encoding), self._nearest_project(path))
        return self._read_sheets(open_sheets(path, encoding), path)

    def _is_for_one_photo(self, path: str) -> bool:
        return self.photos.lies_among_own_files(path) or self.photos.of_file(path) is not None

    def _nearest_project(self, path: str) -> yolo.YoloProject:
        def nearness(other: str) -> tuple[int, bool, int]:
            shared = os.path.commonpath([path, other]).count("/")
            return shared, suffix_of(other) in ("yaml", "yml"), -other.count("/")

        return self.projects[max(self.projects, key=nearness)] if self.projects else yolo.YoloProject()

    def _read_npy(self, path: str) -> LabelFile:
        if not self._is_for_one_photo(path):
            raise NotLabelsError("is not named after any photo")
        array = arrays.load_npy(path)
        if not len(array) or (array.shape[1] == 2 and not self.manifest.columns):
            return LabelFile("npy", [point_marks(array)], one_photo=True)
        file = self._read_sheet(Sheet([list(map(as_cell, row)) for row in array.tolist()]), path)
        file.format = "npy"
        return file

    def _read_sheets(self, sheets: list[Sheet], path: str) -> LabelFile:
        files = []
        refusal = NotLabelsError("has no sheets")
        for sheet in sheets:
            try:
                files.append(self._read_sheet(sheet, path))
            except NotLabelsError as error:
                refusal = error
                continue
            for entry in files[-1].photos:
                entry.split = entry.split or split_named(sheet.title)
        if not files:
            raise refusal
        first, *others = sorted(files, key=lambda file: file.format == SPLIT_TABLE)
        for other in others:
            first.photos += other.photos
            first.left_out += other.left_out
        first.left_out["sheets that are hidden or hold no labels"] = len(sheets) - len(files)
        return first

    def _read_sheet(self, sheet: Sheet, path: str) -> LabelFile:
        if _has_folds(sheet):
            self.fold_table = path
        if any(VIA_SHAPE_COLUMN in map(str.lower, row) for row in sheet.rows[:_ROWS_TO_A_HEADER]):
            return via.read_via_rows(sheet.all_rows())
        told = self.manifest.columns
        layout = find_layout(sheet.rows, told, self.photos.has_name)
        if not told and not self._is_for_one_photo(path) and mot.is_mot(layout):
            beside = self.projects.get(os.path.join(os.path.dirname(path), "labels.txt"), yolo.YoloProject())
            return mot.read_mot(sheet, layout, beside.names)
        states_splits = "split" in layout.roles or split_in_name(os.path.basename(path))
        if states_splits and not told and _only_lists_photos(layout):
            return _read_split_table(sheet, layout)
        return read_photo_table(sheet, layout, path, self.photos, told)


def _has_folds(sheet: Sheet) -> bool:
    """Whether a column is called `fold`, and does not hold the names of splits."""
    top = filter(any, sheet.rows[:_ROWS_TO_A_HEADER])
    for header, row in pairwise(top):
        for name, cell in zip(header, row, strict=False):
            if _FOLD_COLUMN.fullmatch(name) and not split_named(cell):
                return True
    return False


def _only_lists_photos(layout: Layout) -> bool:
    if has_shape(layout.roles) or (not layout.header and len(layout.columns) > _MOST_COLUMNS_OF_A_LIST):
        return False
    if "image" not in layout.roles and "split" in layout.roles:
        find_photo_column(layout, numbers_may_name=True)
    names = layout.cells("image")
    return bool(names) and len(set(names)) == len(names)


def _read_split_table(sheet: Sheet, layout: Layout) -> LabelFile:
    file = LabelFile(SPLIT_TABLE, [])
    name_of = {role: layout.header[at] for role, at in layout.roles.items() if at < len(layout.header)}
    for row in islice(sheet.all_rows(), layout.start, None):
        if any(row) and not layout.why_not_data(row):
            cell_of = {role: row[column] for role, column in layout.roles.items() if column < len(row)}
            split = split_of_cell(name_of.get("split", ""), cell_of.get("split", ""))
            file.photos.append(marks(cell_of.get("image", ""), [], split=split, may_be_unlabelled=True))
    return file


def _read_json(content: Any) -> LabelFile:
    for recognises, read in _JSON_READERS:
        if recognises(content):
            return read(content)
    raise NotLabelsError("is JSON, but from none of CCLabeler, COCO, Label Studio, LabelMe and VIA 1 or 2")


def _read_xml(path: str, encoding: str) -> LabelFile:
    with open(path, "rb") as file:
        declared = _XML_ENCODING.match(file.read(200))
    try:
        root = ElementTree.fromstring(read_text(path, declared[1].decode() if declared else encoding))
    except DefusedXmlException:
        raise GtbuildError("declares XML entities, which gtbuild never expands; remove its DOCTYPE") from None
    if root.tag not in _XML_READERS:
        raise NotLabelsError("is XML, but neither CVAT's nor Pascal VOC's")
    return _XML_READERS[root.tag](root)
