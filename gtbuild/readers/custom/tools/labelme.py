"""LabelMe: a JSON file for each photo."""

import math
from typing import Any

from gtbuild.readers.custom.marks import (
    NOT_A_HEAD,
    LabelFile,
    Mark,
    class_or_ignore,
    corner_box,
    ellipse,
    join_groups,
    marks,
    point,
    polygon,
    stated_size,
)


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read_labelme(content: Any) -> LabelFile:
    """One photo's marks, in pixels."""
    grouped = []
    for shape in content["shapes"]:
        name = class_or_ignore(shape.get("label") or "", shape.get("flags") or {})
        grouped += [(shape.get("group_id"), name, mark) for mark in _marks(shape)]
    size_wh = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    photo = marks(content.get("imagePath"), join_groups(grouped), size_wh=size_wh)
    return LabelFile("labelme", [photo], one_photo=True)


def _marks(shape: Any) -> list[Mark]:
    corners = shape["points"]
    match shape.get("shape_type") or "polygon":
        case "point" | "points" if corners:
            return [point(*xy) for xy in corners]
        case "circle":
            centre, on_the_rim = corners
            radius = math.dist(centre, on_the_rim)
            return [ellipse(centre[0], centre[1], radius, radius)]
        case "rectangle" if len(corners) == 2:
            return [corner_box(*corners[0], *corners[1])]
        case "rectangle" | "rotation" | "oriented_rectangle" | "polygon" | "mask":
            return [polygon(corners)]
    return [NOT_A_HEAD]
