"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the picture."""

import math
from typing import Any

from gtbuild.errors import GtbuildError
from gtbuild.files import is_image
from gtbuild.readers.custom.marks import (
    NOT_A_HEAD,
    LabelFile,
    Mark,
    Marks,
    bounds,
    ellipse,
    marks,
    point,
    stated_size,
)


def is_label_studio(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and bool({"data", "annotation_id", "annotator"} & first.keys())


def read_label_studio(content: Any) -> LabelFile:
    return LabelFile("label-studio", [_task(task) for task in content])


def _task(task: Any) -> Marks:
    data = task.get("data", task)
    links = [value for value in data.values() if isinstance(value, str)]
    photo = next((link for link in links if is_image(link) or is_image(link.partition("?")[0])), None)
    if photo is None:
        raise GtbuildError(f"task {task.get('id')} names no photo; remove it and export again")
    if "data" in task:
        annotation = _chosen_annotation(task, photo)
        regions, labelled = _regions(annotation["result"] if annotation else []), annotation is not None
    else:  # JSON-MIN has each region's values in a list under the name of its control.
        lists = [value for value in task.values() if isinstance(value, list)]
        regions, labelled = [r for value in lists for r in value if isinstance(r, dict)], False
    regions = [region for region in regions if {"x", "points", "rle"} & region.keys()]
    sizes = [stated_size(region.get("original_width"), region.get("original_height")) for region in regions]
    size_wh = next(filter(None, sizes), None)
    classed = [(_class(region), _mark(region, size_wh)) for region in regions]
    found = marks(photo, classed, size_wh=size_wh, relative=True, may_be_unlabelled=not labelled)
    found.boxes /= 100
    return found


def _chosen_annotation(task: Any, photo: str) -> Any:
    done = [
        one
        for one in task.get("annotations") or task.get("completions") or ()
        if not one.get("was_cancelled")
    ]
    done = [one for one in done if one.get("ground_truth")] or done
    if len(done) > 1:
        raise GtbuildError(f"{photo} has {len(done)} annotations; mark one as ground truth and export again")
    return done[0] if done else None


def _regions(results: Any) -> list[dict[str, Any]]:
    """A shape and its label may be two results with one id."""
    regions: dict[object, dict[str, Any]] = {}
    for number, result in enumerate(results):
        value = result.get("value", {})
        key = (result.get("id", number), value.get("x"), value.get("y"))
        if any(name.endswith("labels") and name in regions.get(key, ()) for name in value):
            key = (number, None, None)
        regions.setdefault(key, {}).update(result, **value)
    return list(regions.values())


def _class(region: dict[str, Any]) -> str:
    return "+".join(name for key, names in region.items() if key.endswith("labels") for name in names)


def _mark(region: dict[str, Any], size_wh: tuple[float, float] | None) -> Mark:
    if "x" not in region:
        return bounds(region["points"]) if "points" in region else NOT_A_HEAD
    x, y = float(region["x"]), float(region["y"])
    if "radiusX" in region:
        return ellipse(x, y, region["radiusX"], region["radiusY"])
    if "height" not in region:  # A keypoint's `width` is only how large the dot was drawn.
        return point(x, y)
    # (x, y) is the corner about which the box was turned, and a percent is not as long in x as in y.
    width, height = float(region["width"]), float(region["height"])
    angle = math.radians(region.get("rotation") or 0)
    aspect = size_wh[0] / size_wh[1] if size_wh else 1
    x += (width * math.cos(angle) - height / aspect * math.sin(angle)) / 2
    y += (width * aspect * math.sin(angle) + height * math.cos(angle)) / 2
    return x, y, abs(width), abs(height)
