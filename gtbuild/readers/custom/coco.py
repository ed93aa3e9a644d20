"""COCO: boxes as [left, top, width, height], or one keypoint for each head."""

from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import NOT_A_HEAD, LabelFile, Mark, box, marks, stated_size


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and "images" in content and "annotations" in content


def read_coco(content: Any) -> LabelFile:
    names = {str(category["id"]): category["name"] for category in content.get("categories", ())}
    found: dict[str, list[tuple[object, Mark]]] = {str(image["id"]): [] for image in content["images"]}
    if len(found) < len(content["images"]):
        raise GtbuildError("gives two images the same id, so their annotations mix; renumber them")
    for annotation in content["annotations"]:
        if (image_id := str(annotation["image_id"])) not in found:
            raise GtbuildError(f"annotates image id {image_id}, which `images` lacks; add or remove it")
        category = str(annotation.get("category_id", ""))
        name, is_crowd = names.get(category, category), annotation.get("iscrowd") in (1, "1")
        found[image_id].append((f"{name} (crowd)", NOT_A_HEAD) if is_crowd else (name, _mark(annotation)))
    photos = [
        marks(
            image["file_name"],
            found[str(image["id"])],
            size_wh=stated_size(image.get("width"), image.get("height")),
            split=image.get("split"),
            may_be_unlabelled=True,
        )
        for image in content["images"]
    ]
    return LabelFile("coco", photos)


def _mark(annotation: Any) -> Mark:
    keypoints, corner_and_size = annotation.get("keypoints") or [], annotation.get("bbox")
    mark = box(*corner_and_size) if corner_and_size else NOT_A_HEAD
    if len(keypoints) == 3 and keypoints[2]:
        mark = (float(keypoints[0]), float(keypoints[1]), max(mark[2], 0), max(mark[3], 0))
    return mark
