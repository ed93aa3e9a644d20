"""One frame of a multi-view set, as `open_shards` returns it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import xxhash

from gtbuild.files import digest
from gtbuild.multiview.matching import matching_maps
from gtbuild.multiview.rig import fit_frame
from gtbuild.multiview.tracks import align_people
from gtbuild.shards.samples import StoredPicture
from gtbuild.shards.schema import Json, Record
from gtbuild.shards.shard_file import StoredEntry


class StoredScene:
    """What the frames of one scene share, read once."""

    def __init__(self, name: str, entry: StoredEntry) -> None:
        self.name = name
        self._entry = entry
        self.cameras: list[str] = entry.facts["cameras"]
        self.distance_sources: list[str] = entry.facts["distance_sources"]
        # Rows of frame name, person id, camera i, camera j and error in pixels, worst first.
        self.suspects: list[list[str | float]] = entry.facts.get("suspects", [])
        self.checksum = digest(entry.facts["checksums"])
        self._records: dict[str, Record] = {}

    def record(self, name: str) -> Record:
        if name not in self._records:
            self._records[name] = self._entry.read_record(name)
        return self._records[name]

    def rig(self, frame_name: str) -> Record:
        """The (cameras, cameras) arrays that hold for a frame."""
        period = self._entry.facts["period_of"].get(frame_name, 0)
        return {name: array[period] for name, array in self.record("rig").items()}


class View(StoredPicture):
    """What one camera sees of a frame."""

    def __init__(
        self, entry: StoredEntry, position: int, scene: StoredScene, shape_hw: tuple[int, int]
    ) -> None:
        self._scene = scene
        self._number = entry.facts["cameras"][position]
        self.shape_hw = shape_hw
        self.camera = scene.cameras[self._number]
        self.distance_source = scene.distance_sources[self._number]
        super().__init__(entry, f"view{position}", f"{entry.facts['name']} {self.camera}")

    @property
    def image(self) -> np.ndarray | None:
        """(H, W, 3) uint8 RGB, or None in shards of labels alone."""
        return self._decode() if self._record["image"].size else None

    @property
    def person_ids(self) -> np.ndarray:
        """(N,) int64. Within a frame, one person has the same id in every view."""
        return self._record["person_ids"]

    @property
    def count(self) -> int:
        return len(self.person_ids)

    @property
    def density(self) -> np.ndarray:
        """(h, w) float32, which sums to `count`."""
        return self._record["density"]

    @property
    def roi(self) -> np.ndarray | None:
        """(H, W) bool, or None when the whole picture counts."""
        roi = self._scene.record(f"camera{self._number}").get("roi")
        return None if roi is None else roi.copy()

    @property
    def distance(self) -> np.ndarray:
        """(h, w) float32; 1 is the scene's median distance."""
        return self._scene.record(f"camera{self._number}")["distance"].copy()


class Frame:
    """Axes of length V follow `views`, and `[i, j]` always leads from view i to view j."""

    def __init__(
        self, entry: StoredEntry, scene: StoredScene, settings: Json, name: str, views: int | None, seed: int
    ) -> None:
        self._entry = entry
        self._settings = settings
        self._view_count = views
        self._seed = seed
        self._shape_hw: tuple[int, int] = tuple(settings["shape_hw"])
        self.name = name
        self.scene = scene
        self.frame_name: str = entry.facts["name"]
        self.split: str = entry.facts["split"]

    @cached_property
    def views(self) -> list[View]:
        return [View(self._entry, position, self.scene, self._shape_hw) for position in self._positions]

    @cached_property
    def _positions(self) -> list[int]:
        """Which of the stored views this sample has."""
        positions = list(range(len(self._entry.facts["cameras"])))
        if self._view_count:  # By hash: a random generator's stream may change between NumPy versions.
            positions.sort(key=lambda view: digest([self._seed, self.name, view]))
        return sorted(positions[: self._view_count])

    def __repr__(self) -> str:
        return f"Frame({self.name!r}, split={self.split!r}, views={len(self.views)})"

    @property
    def count(self) -> int:
        """The official scene count where there is one, else the number of people in these views."""
        if len(self.views) == len(self._entry.facts["cameras"]):
            return int(self._entry.facts["count"])
        return len(np.unique(np.concatenate([view.person_ids for view in self.views])))

    labelled_count = count

    @property
    def fingerprint(self) -> str:
        """A hash of the moment's first picture: the same for every group of its views."""
        return xxhash.xxh3_64_hexdigest(self._entry.read_record("view0")["image"].tobytes())

    @property
    def checksums(self) -> list[str]:
        """Of all that is stored for the moment and its scene, labels included."""
        return [*self._entry.facts["checksums"].values(), self.scene.checksum]

    @property
    def homographies(self) -> np.ndarray:
        """(V, V, 3, 3), in normalised coordinates."""
        return self._geometry["homographies"]

    @property
    def status(self) -> np.ndarray:
        """(V, V) values of `gtbuild.multiview.geometry.Status`."""
        return self._geometry["status"]

    @property
    def pairs(self) -> np.ndarray:
        """(V, V): how many paired heads each fit had."""
        return self._geometry["pairs"]

    @property
    def residuals_px(self) -> np.ndarray:
        """(V, V): the median error in view j; NaN with the dummy matrix."""
        return self._geometry["residuals_px"]

    @property
    def matching(self) -> np.ndarray:
        """(V, V, h, w) bool: the heads of view i that view j sees."""
        return self._matching_maps["matching"]

    @property
    def unmatched(self) -> np.ndarray:
        """(V, V, h, w) bool: the heads of view i that view j does not see."""
        return self._matching_maps["unmatched"]

    @cached_property
    def _stored_pairs(self) -> Record:
        stored = self._entry.read_record("pairs") if "pairs" in self._entry.facts["checksums"] else {}
        return _among(stored, self._positions)

    @cached_property
    def _geometry(self) -> Record:
        if self._settings["fit"] == "rig":
            cameras = [self._entry.facts["cameras"][position] for position in self._positions]
            return _among(self.scene.rig(self.frame_name), cameras)
        if self._stored_pairs:
            return self._stored_pairs
        _people, heads = align_people(*self._heads(), self._shape_hw)
        return fit_frame(heads, self._shape_hw)

    @cached_property
    def _matching_maps(self) -> Record:
        stride = self._settings["stride"]
        head_size_px = self._settings["head_size_px"]
        return self._stored_pairs or matching_maps(*self._heads(), self._shape_hw, stride, head_size_px)

    def _heads(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        return [view.points_xy for view in self.views], [view.person_ids for view in self.views]


def _among(arrays: Record, views: Sequence[int]) -> Record:
    """Keep the rows and columns of these views in each (V, V, ...) array."""
    return {name: array[np.ix_(views, views)] for name, array in arrays.items()}
