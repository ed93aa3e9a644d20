"""Found heads as label files, for people to correct: a table for `--dataset custom`, and CVAT's XML."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from gtbuild.errors import GtbuildError, some_of
from gtbuild.files import spreadsheet_text
from gtbuild_models.heads import FoundHeads

TABLE = "points.csv"
CVAT_FILE = "points.cvat.xml"
CVAT_LABEL = "head"
HEAD_COLUMNS = ("x", "y", "size", "score")
# Control characters, and the stand-ins for bytes of a file name that are not UTF-8.
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class PhotoHeads(NamedTuple):
    """Both are in pixels of the upright photo, at its original size."""

    shape_hw: tuple[int, int]
    heads: FoundHeads


def check_names(names: Sequence[str]) -> None:
    bad = [ascii(name) for name in names if _NOT_IN_XML.search(name)]
    if bad:
        raise GtbuildError(
            f"{some_of(bad)}: a label file cannot hold the characters of this name. Rename it."
        )


def head_rows(heads: FoundHeads) -> Iterator[list[str]]:
    """The cells under `HEAD_COLUMNS`. Empty cells say that the picture was counted, and nobody is there."""
    if not len(heads.sizes):
        yield [""] * len(HEAD_COLUMNS)
    for (x, y), size, score in zip(heads.points_xy, heads.sizes, heads.scores, strict=True):
        yield [f"{x:.3f}", f"{y:.3f}", f"{size:.2f}", f"{score:.3f}"]


def table_file(photos: Mapping[str, PhotoHeads]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["image", *HEAD_COLUMNS])
    for name, photo in photos.items():
        # `./` keeps a spreadsheet from running a name such as `=a.jpg`, and still names the same photo.
        path = name if spreadsheet_text(name) == name else f"./{name}"
        writer.writerows([path, *row] for row in head_rows(photo.heads))
    return text.getvalue().encode()


def cvat_file(photos: Mapping[str, PhotoHeads], all_names: Sequence[str]) -> bytes:
    """The format "CVAT for images 1.1". Each head is a shape of its own, to be moved or deleted alone.

    A photo's id is its place in lexical order among `all_names`, which include photos that failed.
    """
    root = ElementTree.Element("annotations")
    ElementTree.SubElement(root, "version").text = "1.1"
    task = ElementTree.SubElement(ElementTree.SubElement(root, "meta"), "task")
    ElementTree.SubElement(task, "size").text = str(len(all_names))
    ElementTree.SubElement(task, "mode").text = "annotation"
    label = ElementTree.SubElement(ElementTree.SubElement(task, "labels"), "label")
    ElementTree.SubElement(label, "name").text = CVAT_LABEL
    for index, name in enumerate(sorted(all_names)):
        if name in photos:
            root.append(_cvat_image(index, name, photos[name]))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _cvat_image(index: int, name: str, photo: PhotoHeads) -> ElementTree.Element:
    height, width = photo.shape_hw
    image = ElementTree.Element("image", id=str(index), name=name, width=str(width), height=str(height))
    shape = {"label": CVAT_LABEL, "source": "auto", "occluded": "0", "z_order": "0"}
    for x, y in photo.heads.points_xy:
        ElementTree.SubElement(image, "points", shape, points=f"{x:.3f},{y:.3f}")
    return image
