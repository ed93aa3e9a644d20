"""CVAT's XML: "for images" lists the shapes of each photo, and "for video" those of each track."""

from collections import Counter, defaultdict
from xml.etree.ElementTree import Element

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import (
    NOT_A_HEAD,
    Categories,
    Classed,
    LabelFile,
    Mark,
    box,
    class_or_ignore,
    corner_box,
    ellipse,
    join_groups,
    marks,
    point,
    polygon,
    stated_size,
    with_keypoints,
)

_TAGS = "tags of whole photos"
_OUTSIDE = "shapes that end a track"


def read_cvat(root: Element) -> LabelFile:
    """The marks of every photo, or of every frame of a video, in pixels."""
    if root.find("track") is not None:
        return _read_tracks(root)
    file = LabelFile("cvat", [])
    for image in root.findall("image"):
        file.left_out[_TAGS] += len(image.findall("tag"))
        grouped = [
            (_group(shape), _class(shape.get("label", ""), shape), mark)
            for shape in image
            if shape.tag != "tag"
            for mark in _marks(shape)
        ]
        photo = marks(image.attrib["name"], join_groups(grouped), may_be_unlabelled=True)
        photo.size_wh = stated_size(image.get("width"), image.get("height"))
        photo.split = image.get("subset")
        file.photos.append(photo)
    return file


def _read_tracks(root: Element) -> LabelFile:
    """CVAT writes a track's shape in every frame, also between the key frames."""
    tracks = root.findall("track")
    if len({track.get("task_id") for track in tracks}) > 1 or root.find("image") is not None:
        raise GtbuildError("holds the tracks of several tasks, and names no photos; export each task alone")
    file = LabelFile("cvat", [], left_out=Counter({_TAGS: len(root.findall("tag"))}), first_frame=0)
    classed: dict[int, list[Classed]] = defaultdict(list)
    track_ids: dict[int, list[str]] = defaultdict(list)
    for track in tracks:
        for shape in track:
            if shape.get("outside") == "1":
                file.left_out[_OUTSIDE] += 1
                continue
            frame = int(shape.attrib["frame"])
            for mark in _marks(shape):
                classed[frame].append((_class(track.get("label", ""), shape), mark))
                track_ids[frame].append(track.get("id", ""))
    size_wh = stated_size(root.findtext(".//original_size/width"), root.findtext(".//original_size/height"))
    for frame in sorted(classed):
        ids = Categories.of(track_ids[frame])
        file.photos.append(marks(None, classed[frame], frame=frame, tracks=ids, size_wh=size_wh))
    is_excerpt = int(root.findtext("meta/*/start_frame") or 0) or root.findtext("meta/*/frame_filter")
    if not is_excerpt:
        file.frame_count = int(root.findtext("meta/*/size") or 0) or None
    return file


def _group(shape: Element) -> str | None:
    group = shape.get("group_id")
    return None if group == "0" else group


def _class(label: str, shape: Element) -> object:
    return class_or_ignore(label, {flag.get("name"): flag.text for flag in shape.findall("attribute")})


def _corners(shape: Element) -> list[list[str]]:
    return [pair.split(",") for pair in shape.attrib["points"].split(";")]


def _marks(shape: Element) -> list[Mark]:
    values = shape.attrib
    match shape.tag:
        case "points":
            return [point(*xy) for xy in _corners(shape)]
        case "box":
            return [corner_box(values["xtl"], values["ytl"], values["xbr"], values["ybr"])]
        case "ellipse":
            return [ellipse(values["cx"], values["cy"], values["rx"], values["ry"])]
        case "polygon":
            return [polygon(_corners(shape))]
        case "mask":  # Its pixels are stored within the box around them.
            return [box(values["left"], values["top"], values["width"], values["height"])]
        case "skeleton":
            joints = shape.findall("points")
            keypoints = [(*point(*_corners(joint)[0])[:2], joint.get("outside") != "1") for joint in joints]
            return [with_keypoints(NOT_A_HEAD, keypoints, [joint.get("label", "") for joint in joints])]
    return [NOT_A_HEAD]
