"""Telling which tool wrote a label file, and reading it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from gtbuild.errors import GtbuildError
from gtbuild.files import suffix_of
from gtbuild.points import check_head_count
from gtbuild.readers.custom import coco, cvat, label_studio, labelme, via, voc, yolo
from gtbuild.readers.custom.cells import Rows, text_rows, workbook_rows
from gtbuild.readers.custom.marks import LabelFile, Marks, NotLabelsError, marks
from gtbuild.readers.custom.photos import Photos
from gtbuild.readers.custom.splits import split_named
from gtbuild.readers.custom.table_marks import read_table
from gtbuild.readers.label_file import check_size, read_bytes, read_json, read_text
from gtbuild.readers.single_view.matlab import read_matlab

TABLE_SUFFIXES = ("csv", "tsv", "txt", "xlsx", "xlsm", "xls", "ods")
SUFFIXES = (*TABLE_SUFFIXES, "json", "xml", "mat", "npy", "names")
EMPTY, SPLIT_LIST = "empty", "split list"  # Such files go with labels of any format.
FORMATS = ("table", "mat", "npy", "coco", "cvat", "label-studio", "labelme", "via", "voc", "yolo")
_JSON_READERS = (
    (coco.is_coco, coco.read_coco),
    (labelme.is_labelme, labelme.read_labelme),
    (via.is_via, via.read_via),
    (label_studio.is_label_studio, label_studio.read_label_studio),
)
_XML_READERS = {"annotations": cvat.read_cvat, "annotation": voc.read_voc}


def sheets_of(path: str) -> dict[str, Rows]:
    if suffix_of(path) in ("xls", "ods"):
        raise GtbuildError("is a kind of workbook that gtbuild does not read; save it as .xlsx or .csv")
    if suffix_of(path) in ("xlsx", "xlsm"):
        return workbook_rows(read_bytes(path))
    return {"": text_rows(read_text(path))}


@dataclass(frozen=True)
class LabelReader:
    photos: Photos
    columns: Mapping[str, str]
    class_lists: Mapping[str, Sequence[str]]  # YOLO's class names, by the file that lists them.

    def read(self, path: str) -> LabelFile:
        match suffix_of(path):
            case "json":
                return _read_json(read_json(path))
            case "xml":
                return _read_xml(read_bytes(path))
            case "mat":
                return _points("mat", read_matlab(path).points_xy)
            case "npy":
                return self._read_array(path)
            case "txt" | "csv" | "tsv":
                return self._read_text(read_text(path), path)
        return self._read_sheets(sheets_of(path), path)

    def _read_text(self, text: str, path: str) -> LabelFile:
        if not text.strip(" \t\r\n,;"):
            return _points(EMPTY, np.empty((0, 2)))
        if suffix_of(path) == "txt" and not self.columns and yolo.is_yolo(text):
            return yolo.read_yolo(text, yolo.class_names(path, self.class_lists))
        if listed := self._read_split_list(text, path):
            return listed
        if via.CSV_SHAPE_COLUMN in text.partition("\n")[0]:
            return via.read_via_csv(text)
        return self._read_sheets({"": text_rows(text)}, path)

    def _read_split_list(self, text: str, path: str) -> LabelFile | None:
        """Pascal VOC's and YOLO's `train.txt`: a photo on each line."""
        if not (split := split_named(path.rpartition("/")[2].rpartition(".")[0])):
            return None
        lines = list(filter(None, map(str.strip, text.splitlines())))
        if not any(self.photos.named(line, path, split) for line in lines[:20]):
            return None
        return LabelFile(SPLIT_LIST, [marks(line, [], split=split) for line in lines])

    def _read_sheets(self, sheets: dict[str, Rows], path: str) -> LabelFile:
        tables, others = [], [NotLabelsError("has no sheets")]
        for title, rows in sheets.items():
            try:
                tables.append(read_table(rows, path, self.photos, self.columns))
                for found in tables[-1].photos:
                    found.split = found.split or title
            except NotLabelsError as error:
                others.append(error)
        if not tables:
            raise others[-1]
        tables[0].photos += [found for table in tables[1:] for found in table.photos]
        return tables[0]

    def _read_array(self, path: str) -> LabelFile:
        check_size(path)
        # Mapping refuses pickles, and a header that claims more than the file holds.
        array = np.lib.format.open_memmap(path, mode="r")
        if array.dtype.kind not in "fiu":
            raise GtbuildError(f"holds {array.dtype.name}, not plain numbers")
        check_head_count(len(array) if array.ndim and array.size else 0)
        if not array.size or (array.shape[-1:] == (2,) and array.ndim <= 2 and not self.columns):
            return _points("npy", np.array(array, float).reshape(-1, 2) if array.size else np.empty((0, 2)))
        if array.ndim != 2 or array.shape[1] > 16:
            raise GtbuildError(f"has shape {array.shape}, not (N, 2); is it a density map?")
        found = read_table(
            [[f"{value:.17e}" for value in row] for row in array.tolist()], path, self.photos, self.columns
        )
        return LabelFile("npy", found.photos, True, found.columns)


def _points(name: str, points_xy: np.ndarray) -> LabelFile:
    return LabelFile(
        name, [Marks(None, np.pad(points_xy, ((0, 0), (0, 2))), [""] * len(points_xy))], one_photo=True
    )


def _read_json(content: Any) -> LabelFile:
    for recognises, read in _JSON_READERS:
        if recognises(content):
            return read(content)
    raise NotLabelsError("is JSON, but from none of COCO, Label Studio, LabelMe and VIA 1 or 2")


def _read_xml(data: bytes) -> LabelFile:
    try:
        root = ElementTree.fromstring(data)
    except DefusedXmlException:
        raise GtbuildError("declares XML entities, which gtbuild never expands; remove its DOCTYPE") from None
    if root.tag not in _XML_READERS:
        raise NotLabelsError("is XML, but neither CVAT's nor Pascal VOC's")
    return _XML_READERS[root.tag](root)
