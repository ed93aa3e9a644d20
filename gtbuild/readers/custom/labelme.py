"""LabelMe: a JSON file for each photo."""

import math
from typing import Any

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


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def read_labelme(content: Any) -> LabelFile:
    things: dict[object, tuple[str, Mark]] = {}
    for number, shape in enumerate(content["shapes"]):
        label, group = shape.get("label") or "", shape.get("group_id")
        for part, mark in enumerate(_marks(shape)):
            key, is_point = (label, group), mark[2] == 0
            if group is not None and key in things and is_point != (things[key][1][2] == 0):
                # A box and a point of one group are one head: the point's place, and the box's size.
                spot, extent = (mark, things[key][1]) if is_point else (things[key][1], mark)
                things[key] = label, (spot[0], spot[1], extent[2], extent[3])
            else:
                things[(number, part) if group is None or key in things else key] = label, mark
    classed = things.values()
    size_wh = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    return LabelFile("labelme", [marks(content.get("imagePath"), classed, size_wh=size_wh)], one_photo=True)


def _marks(shape: Any) -> list[Mark]:
    kind, corners = shape.get("shape_type") or "polygon", shape["points"]
    if kind in ("point", "points"):
        return [point(*xy) for xy in corners]
    if kind == "circle":  # The centre, and a point on the rim.
        return [ellipse(corners[0][0], corners[0][1], radius := math.dist(*corners), radius)]
    return [bounds(corners) if kind in ("rectangle", "polygon", "mask") else NOT_A_HEAD]
