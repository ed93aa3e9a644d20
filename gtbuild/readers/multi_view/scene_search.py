"""What the multi-view readers share while they look through a data set."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gtbuild.errors import GtbuildError
from gtbuild.manifest import Manifest
from gtbuild.readers import layout
from gtbuild.records import Camera, Skipped

NO_LABELS = "frames without labels (`--unlabelled empty` takes them as empty scenes)"
NO_PHOTOS = "labelled frames that lack a photo"
Files = dict[tuple[str, ...], layout.Found]


@dataclass
class SceneSearch:
    manifest: Manifest
    root: Path
    labels_root: Path | None
    labels_only: bool
    unlabelled: str | None
    skipped: Skipped
    remarks: list[str] = field(default_factory=list)

    @cached_property
    def files(self) -> list[str]:
        absent = self.labels_only and self.labels_root and not self.root.exists()
        return [] if absent else layout.list_files(self.root, self.manifest)

    @cached_property
    def label_files(self) -> list[str]:
        return layout.list_files(self.labels_root, self.manifest) if self.labels_root else self.files

    @property
    def shape_hw(self) -> tuple[int, int]:
        if not self.manifest.photo_size:
            raise GtbuildError(f"{self.manifest.name}: the manifest needs photo_size = [width, height]")
        return self.manifest.photo_size[1], self.manifest.photo_size[0]

    def labels(self, *key_fields: str) -> Files:
        found = layout.by_key(layout.match(self.label_files, self.manifest.labels, key_fields))
        if not found:
            what = f"{self.manifest.title} labels like {''.join(self.manifest.labels[-1:])}"
            raise layout.not_found(what, self.labels_root or self.root, self.manifest)
        return found

    def images(self, *key_fields: str) -> Files:
        if self.labels_only:
            return {}
        found = layout.by_key(layout.match(self.files, self.manifest.images, key_fields))
        if not found:
            what = f"photos like {''.join(self.manifest.images[:1])}"
            error = layout.not_found(what, self.root, self.manifest)
            raise GtbuildError(f"{error} To build without photos, add --labels-only.")
        return found

    def extras(self, templates: list[str], *key_fields: str) -> Files:
        """Files that may lie with the photos or with the labels; the labels' own come first."""
        if not templates:
            return {}
        places = (self.files, self.label_files) if self.labels_root else (self.files,)
        return {
            k: v
            for files in places
            for k, v in layout.by_key(layout.match(files, templates, key_fields)).items()
        }

    def fixed_cameras(self) -> tuple[Camera, ...]:
        """The cameras that the manifest lists, with their masks and calibration."""
        manifest, masks = self.manifest, self.extras(self.manifest.masks, "view")
        calibrations = [self.extras([template], "camera") for template in manifest.calibrations]
        if not manifest.cameras:
            raise GtbuildError(f"{manifest.name}: the manifest needs a list of cameras")
        cameras = []
        for view, name in enumerate(manifest.cameras):
            mask = masks.get((str(view + 1),))
            if manifest.masks and not mask:
                raise GtbuildError(
                    f"{self.root}: has no mask {manifest.masks[0].replace('{view}', str(view + 1))}. Without "
                    "the regions of interest, the parked points of unseen people would count as heads. "
                    f"Get them with the data set ({manifest.source}), and put them below that folder."
                )
            alias = "".join(manifest.calibration_names[view : view + 1]).lower()
            found = [file.path for files in calibrations if (file := files.get((alias,)) or files.get(("",)))]
            complete = tuple(found) if len(found) == len(calibrations) else ()
            cameras.append(Camera(name, self.shape_hw, mask.path if mask else None, None, complete))
        return tuple(cameras)


def unpadded(number: str) -> str:
    """Frame 0004 and frame 00004 are one frame."""
    return number.lstrip("0") or "0" if number.isdecimal() else number
