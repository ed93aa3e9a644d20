"""What the multi-view readers share while they look through a data set."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from gtbuild.errors import GtbuildError
from gtbuild.manifest import Manifest
from gtbuild.options import Options
from gtbuild.readers import layout
from gtbuild.readers.multi_view.masks import list_masks
from gtbuild.records import Camera, Skipped

NO_LABELS = "frames without labels (`--unlabelled empty` takes them as empty scenes)"
NO_PHOTOS = "labelled frames that lack a photo"
FilesByKey = dict[tuple[str, ...], layout.Found]


@dataclass
class SceneSearch:
    """Where to look and what the user chose. Readers add to `skipped` and `remarks`, for the summary."""

    manifest: Manifest
    root: Path
    labels_root: Path | None
    labels_only: bool
    unlabelled: str | None
    skipped: Skipped
    remarks: list[str] = field(default_factory=list)
    roi_root: Path | None = None
    match_ids: bool = False
    fixed_cameras_assumed: bool = True

    @classmethod
    def from_options(cls, manifest: Manifest, root: Path, options: Options) -> Self:
        return cls(
            manifest,
            root,
            labels_root=Path(options.labels) if options.labels else None,
            labels_only=options.labels_only,
            unlabelled=options.unlabelled,
            skipped=Skipped(),
            roi_root=Path(options.roi) if options.roi else None,
            match_ids=options.match_ids,
            fixed_cameras_assumed=options.fit == "rig",
        )

    @cached_property
    def files(self) -> list[str]:
        """The files below the root, apart from the masks of `--roi`."""
        if self.labels_only and self.labels_root and not self.root.exists():
            return []
        masks = {os.path.realpath(path) for path in self.mask_files}
        mask_names = {os.path.basename(path) for path in self.mask_files}
        return [
            path
            for path in layout.list_files(self.root, self.manifest)
            if os.path.basename(path) not in mask_names or os.path.realpath(path) not in masks
        ]

    @cached_property
    def mask_files(self) -> list[str]:
        return list_masks(self.roi_root) if self.roi_root else []

    @cached_property
    def label_files(self) -> list[str]:
        return layout.list_files(self.labels_root, self.manifest) if self.labels_root else self.files

    @property
    def shape_hw(self) -> tuple[int, int]:
        if not self.manifest.photo_size:
            raise GtbuildError(f"{self.manifest.name}: the manifest needs photo_size = [width, height]")
        width, height = self.manifest.photo_size
        return height, width

    def labels(self, *key_fields: str) -> FilesByKey:
        found = layout.by_key(layout.match(self.label_files, self.manifest.labels, key_fields))
        if not found:
            what = f"{self.manifest.title} labels like {''.join(self.manifest.labels[-1:])}"
            raise layout.not_found(what, self.labels_root or self.root, self.manifest)
        return found

    def images(self, *key_fields: str) -> FilesByKey:
        if self.labels_only:
            return {}
        found = layout.by_key(layout.match(self.files, self.manifest.images, key_fields))
        if not found:
            what = f"photos like {''.join(self.manifest.images[:1])}"
            error = layout.not_found(what, self.root, self.manifest)
            raise GtbuildError(f"{error} To build without photos, add --labels-only.")
        return found

    def extras(self, templates: list[str], *key_fields: str) -> FilesByKey:
        """Files that may lie with the photos or with the labels; the labels' own come first."""
        if not templates:
            return {}
        found = layout.by_key(layout.match(self.files, templates, key_fields))
        if self.labels_root:
            found |= layout.by_key(layout.match(self.label_files, templates, key_fields))
        return found

    def fixed_cameras(self) -> tuple[Camera, ...]:
        """The cameras that the manifest lists, with their masks and calibration."""
        if not self.manifest.cameras:
            raise GtbuildError(f"{self.manifest.name}: the manifest needs a list of cameras")
        masks = self.extras(self.manifest.masks, "view")
        calibrations = [self.extras([template], "camera") for template in self.manifest.calibrations]
        return tuple(
            Camera(
                name,
                self.shape_hw,
                mask_file=self._mask_file(masks, view=camera + 1),
                calibration_files=self._calibration_files(calibrations, camera),
            )
            for camera, name in enumerate(self.manifest.cameras)
        )

    def _mask_file(self, masks: FilesByKey, view: int) -> str | None:
        if not self.manifest.masks or self.roi_root:
            return None
        if (str(view),) not in masks:
            raise GtbuildError(
                f"{self.root}: has no mask {self.manifest.masks[0].replace('{view}', str(view))}. Without "
                "the regions of interest, the parked points of unseen people would count as heads. "
                f"Get them with the data set ({self.manifest.source}), and put them below that folder."
            )
        return masks[str(view),].path

    def _calibration_files(self, calibrations: list[FilesByKey], camera: int) -> tuple[str, ...]:
        """A file for each of the manifest's templates, or none at all."""
        names = self.manifest.calibration_names
        name = names[camera].lower() if camera < len(names) else ""
        paths = []
        for files in calibrations:
            file = files.get((name,)) or files.get(("",))  # Without a name, one file holds all cameras.
            if file is None:
                return ()
            paths.append(file.path)
        return tuple(paths)


def unpadded(name: str) -> str:
    """Frame 0004 and frame 00004 are one frame."""
    if not name.isdecimal():
        return name
    return name.lstrip("0") or "0"
