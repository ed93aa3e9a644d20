"""CVAT for images: one XML file for a task or a project."""

from xml.etree.ElementTree import Element

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import (
    NOT_A_HEAD,
    LabelFile,
    Mark,
    bounds,
    ellipse,
    marks,
    point,
    stated_size,
)


def read_cvat(root: Element) -> LabelFile:
    if root.find("track") is not None:
        raise GtbuildError("is in CVAT's video format, which names no photos; export it as `CVAT for images`")
    photos = [
        marks(
            image.attrib["name"],
            [(shape.get("label", ""), mark) for shape in image for mark in _marks(shape)],
            size_wh=stated_size(image.get("width"), image.get("height")),
            split=image.get("subset"),
            may_be_unlabelled=True,
        )
        for image in root.findall("image")
    ]
    return LabelFile("cvat", photos)


def _marks(shape: Element) -> list[Mark]:
    at = shape.attrib
    corners = [pair.split(",") for pair in at.get("points", "").split(";")]
    match shape.tag:
        case "tag":  # About the whole photo.
            return []
        case "points":
            return [point(*xy) for xy in corners]
        case "box":
            return [bounds([(at["xtl"], at["ytl"]), (at["xbr"], at["ybr"])])]
        case "ellipse":
            return [ellipse(at["cx"], at["cy"], at["rx"], at["ry"])]
        case "polygon":
            return [bounds(corners)]
    return [NOT_A_HEAD]
