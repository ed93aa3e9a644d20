"""COCO: one JSON file, with boxes as [left, top, width, height], polygons or keypoints."""

from typing import Any

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import (
    NOT_A_HEAD,
    Classed,
    LabelFile,
    Mark,
    box,
    class_or_ignore,
    head_part,
    marks,
    polygon,
    stated_size,
    with_keypoints,
)

# Where sets of whole people, such as CrowdHuman and COCO-WholeBody, keep the head.
_HEAD_BOX_KEYS = ("hbox", "head_bbox", "head_box", "bbox_head", "face_box")


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and "images" in content and "annotations" in content


def read_coco(content: Any) -> LabelFile:
    """The marks of every listed photo, in pixels."""
    categories = {str(category["id"]): category for category in content.get("categories", ())}
    by_image: dict[str, list[Classed]] = {str(image["id"]): [] for image in content["images"]}
    if len(by_image) < len(content["images"]):
        raise GtbuildError("gives two images the same id, so their annotations mix; renumber them")
    for annotation in content["annotations"]:
        image_id = str(annotation["image_id"])
        if image_id not in by_image:
            raise GtbuildError(f"annotates image id {image_id}, which `images` lacks; add or remove it")
        category_id = str(annotation.get("category_id", ""))
        category = categories.get(category_id, {"name": category_id})
        name = category["name"]
        # CVAT keeps its flags in `attributes`, and CrowdHuman in `extra`.
        for flags in (annotation, annotation.get("attributes"), annotation.get("extra")):
            name = class_or_ignore(name, flags) if isinstance(flags, dict) else name
        by_image[image_id].append((name, _mark(annotation, category.get("keypoints") or ())))
    photos = [
        marks(
            image["file_name"],
            by_image[str(image["id"])],
            size_wh=stated_size(image.get("width"), image.get("height")),
            split=image.get("split"),
            may_be_unlabelled=True,
        )
        for image in content["images"]
    ]
    return LabelFile("coco", photos)


def _mark(annotation: Any, keypoint_names: Any) -> Mark:
    for key in _HEAD_BOX_KEYS:
        if key in annotation and any(annotation[key] or ()):
            return head_part(box(*annotation[key]))
    outlines = annotation.get("segmentation")
    if any(annotation.get("bbox") or ()):  # Some tools write four zeros for a box that they lack.
        mark = box(*annotation["bbox"])
    elif outlines and isinstance(outlines, list):
        mark = polygon(np.concatenate([np.reshape(outline, (-1, 2)) for outline in outlines]))
    else:
        mark = NOT_A_HEAD
    if not annotation.get("keypoints"):
        return mark
    numbers = list(map(float, annotation["keypoints"]))
    keypoints = list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))
    return with_keypoints(mark, keypoints, keypoint_names)
