"""What readers hand to the algorithms."""

from dataclasses import dataclass, field

import numpy as np

NO_LABELS = "photos without labels (`--unlabelled empty` takes them as empty scenes)"
NO_PHOTO = "labels without a photo"


@dataclass(frozen=True, slots=True)
class Labels:
    """The heads of one photo, in the label file's own pixels."""

    points_xy: np.ndarray
    box_sizes: np.ndarray | None = None  # 0 where a head has no box.
    person_ids: np.ndarray | None = None
    size_wh: np.ndarray | None = None  # Of the picture that was labelled, where the file says.
    relative: bool = False  # In fractions of the picture's width and height, not in pixels.


NO_HEADS = Labels(np.empty((0, 2)), np.empty(0), np.empty(0, np.int64))


@dataclass(frozen=True, slots=True)
class PhotoSource:
    """One photo of a single-view data set. Without `labels`, the worker reads `label_file`."""

    name: str
    split: str
    image_file: str
    label_file: str | None
    labels: Labels | None = None
    fold: int | None = None
    error: str | None = None  # Why its labels could not be read. The build reports it with other failures.
    # The fixed-camera sequence that the photo is a frame of. Readers give a sequence's frames in time order.
    sequence: str | None = None


@dataclass
class Skipped:
    """Names that a data set's folder holds and its shards do not, by reason."""

    by_reason: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, name: str) -> None:
        self.by_reason.setdefault(reason, []).append(name)


@dataclass(frozen=True, slots=True)
class Camera:
    """One fixed camera of a scene, and the files that describe it."""

    name: str
    shape_hw: tuple[int, int]  # Of its photos, in whose pixels the labels are.
    mask_file: str | None = None
    depth_file: str | None = None
    calibration_files: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class FrameSource:
    """One moment of a scene. Without `labels`, the worker reads `label_files`."""

    name: str
    split: str
    cameras: tuple[int, ...]  # Which of the scene's cameras its views are.
    image_files: tuple[str, ...]  # One per view, or none for labels alone.
    label_files: tuple[str, ...] = ()
    labels: tuple[Labels, ...] | None = None
    official_count: int | None = None
    video_frame: int | None = None  # Where image_files are videos: which of their frames, counted from 0.


@dataclass(frozen=True, slots=True)
class SceneSource:
    """Fixed cameras, and their frames in the order of time."""

    name: str
    cameras: tuple[Camera, ...]
    frames: tuple[FrameSource, ...]
