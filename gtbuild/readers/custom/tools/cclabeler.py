"""CCLabeler: a JSON file for each photo. NWPU-Crowd was labelled with it, and changed the form a little."""

from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import HEAD_PART, LabelFile, corner_box, marks, point


def is_cclabeler(content: Any) -> bool:
    return isinstance(content, dict) and "human_num" in content and "points" in content


def read_cclabeler(content: Any) -> LabelFile:
    """One photo's points and boxes, in pixels."""
    points = content["points"]
    boxes = content.get("boxes") or []
    if all(isinstance(shape, dict) for shape in points + boxes):  # Each head has a point or a box.
        heads = [point(spot["x"], spot["y"]) for spot in points]
        heads += [corner_box(box["sx"], box["sy"], box["ex"], box["ey"]) for box in boxes]
    else:  # In NWPU-Crowd's lists, each head has both.
        heads = [point(*spot) for spot in points]
        if len(boxes) == len(points):
            extents = [corner_box(*corners) for corners in boxes]
            heads = [
                extent._replace(x=head.x, y=head.y, kind=HEAD_PART)
                for head, extent in zip(heads, extents, strict=True)
            ]
    if float(content["human_num"]) != len(heads):
        raise GtbuildError(f"has {len(heads)} heads, but its human_num is {content['human_num']}; fix one")
    photo = marks(content.get("img_id"), [("", head) for head in heads])
    return LabelFile("cclabeler", [photo], one_photo=True)
