"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the picture."""

import math
from collections import Counter
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.photo_files import is_photo
from gtbuild.readers.custom.marks import (
    NOT_A_HEAD,
    LabelFile,
    Mark,
    Marks,
    ellipse,
    join_groups,
    marks,
    point,
    polygon,
    stated_size,
)

Region = dict[str, Any]
_GEOMETRY_KEYS = {"x", "points", "vertices", "rle"}
# Results that describe a photo or a region. Any other is taken for a shape, so that none is lost unnoticed.
_ANSWER_TYPES = {"choices", "textarea", "rating", "number", "taxonomy", "datetime", "relation", "pairwise"}


def is_label_studio(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and bool({"data", "annotation_id", "annotator"} & first.keys())


def read_label_studio(content: Any) -> LabelFile:
    """The marks of every task's photo, in fractions of the picture."""
    left_out: Counter[str] = Counter()
    return LabelFile("label-studio", [_task(task, left_out) for task in content], left_out=left_out)


def _task(task: Any, left_out: Counter[str]) -> Marks:
    photo = _photo(task)
    if "data" in task:
        annotation = _chosen_annotation(task, photo, left_out)
        regions = _regions(annotation["result"]) if annotation else []
    else:  # JSON-MIN has each region's values in a list under the name of its control.
        annotation = None
        lists = [value for value in task.values() if isinstance(value, list)]
        regions = [region for values in lists for region in values if isinstance(region, dict)]
    shapes = [region for region in regions if _is_shape(region)]
    left_out["answers that are not shapes"] += len(regions) - len(shapes)
    sizes = [stated_size(shape.get("original_width"), shape.get("original_height")) for shape in shapes]
    size_wh = next(filter(None, sizes), None)
    grouped = [
        (shape.get("parentID") or shape.get("id"), _class(shape), _mark(shape, size_wh)) for shape in shapes
    ]
    found = marks(photo, join_groups(grouped), size_wh=size_wh, relative=True)
    found.may_be_unlabelled = annotation is None
    found.points_xy /= 100
    found.sides_wh /= 100
    return found


def _photo(task: Any) -> str:
    for link in task.get("data", task).values():
        if isinstance(link, str) and (is_photo(link) or is_photo(link.partition("?")[0])):
            return link
    raise GtbuildError(f"task {task.get('id')} names no photo; remove it and export again")


def _chosen_annotation(task: Any, photo: str, left_out: Counter[str]) -> Any:
    annotations = task.get("annotations") or task.get("completions") or []
    done = [annotation for annotation in annotations if not annotation.get("was_cancelled")]
    chosen = [annotation for annotation in done if annotation.get("ground_truth")] or done
    if len(chosen) > 1:
        raise GtbuildError(
            f"{photo} has {len(chosen)} annotations; mark one as ground truth and export again"
        )
    for annotation in annotations:
        if annotation not in chosen:
            left_out["shapes of annotations that are not the ground truth"] += len(annotation["result"])
    return chosen[0] if chosen else None


def _regions(results: Any) -> list[Region]:
    """Join the results that describe one region: a shape and its label may be two results with one id."""
    regions: dict[object, Region] = {}
    for number, result in enumerate(results):
        value = result.get("value", {})
        key = (result.get("id", number), value.get("x"), value.get("y"))
        labelled_again = any(name.endswith("labels") and name in regions.get(key, ()) for name in value)
        if labelled_again:
            key = (number, None, None)
        regions.setdefault(key, {}).update(result, **value)
    return list(regions.values())


def _is_shape(region: Region) -> bool:
    if _GEOMETRY_KEYS & region.keys():
        return True
    if "type" in region:
        return region["type"] not in _ANSWER_TYPES
    return "original_width" in region


def _class(region: Region) -> str:
    return "+".join(name for key, names in region.items() if key.endswith("labels") for name in names)


def _mark(region: Region, size_wh: tuple[float, float] | None) -> Mark:
    if "vertices" in region:
        corners = [(vertex["x"], vertex["y"]) for vertex in region["vertices"]]
        return polygon(corners) if region.get("closed") or len(corners) == 1 else NOT_A_HEAD
    if "points" in region:
        return polygon(region["points"])
    if "x" not in region:
        return NOT_A_HEAD
    if "radiusX" in region:
        return ellipse(region["x"], region["y"], region["radiusX"], region["radiusY"])
    if "height" not in region:  # A keypoint's `width` is only how large the dot was drawn.
        return point(region["x"], region["y"])
    return _turned_box(region, size_wh[0] / size_wh[1] if size_wh else 1)


def _turned_box(region: Region, aspect: float) -> Mark:
    """(x, y) is the corner about which the box was turned, and a percent is not as long in x as in y."""
    width = float(region["width"])
    height = float(region["height"])
    angle = math.radians(region.get("rotation") or 0)
    x = float(region["x"]) + (width * math.cos(angle) - height / aspect * math.sin(angle)) / 2
    y = float(region["y"]) + (width * aspect * math.sin(angle) + height * math.cos(angle)) / 2
    return Mark(x, y, abs(width), abs(height))
