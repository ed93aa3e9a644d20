"""The scene counts that the authors of CityStreet and PETS2009's labels give on the ground plane."""

import h5py
import numpy as np

from gtbuild.errors import GtbuildError, blaming
from gtbuild.readers.label_file import check_unpacked_size


def read_scene_counts(path: str, labelled_frames: list[int], remarks: list[str]) -> dict[int, int]:
    """The number of people by frame number. `labelled_frames` are the sequence's, in order."""
    with blaming(path, "ground-plane labels"), open(path, "rb") as raw, h5py.File(raw) as file:
        if "v_pmap_GP" in file:
            return _count_rows(file["v_pmap_GP"])
        maps = file["density_maps"]
        if len(maps) != len(labelled_frames):
            # The maps carry no frame numbers, so nothing says which ones are missing.
            remarks.append(
                f"{path} has {len(maps):,} maps for {len(labelled_frames):,} labelled frames, "
                "so these frames are counted by their person ids"
            )
            return {}
        check_unpacked_size(maps.nbytes // max(len(maps), 1))
        return {frame: _count_in_map(maps[row], frame) for row, frame in enumerate(labelled_frames)}


def _count_rows(table: h5py.Dataset) -> dict[int, int]:
    """The table has a row for each person in each frame: frame, id, x, y, height."""
    check_unpacked_size(table.nbytes)
    frames, counts = np.unique(table[:, 0].astype(int), return_counts=True)
    return dict(zip(frames.tolist(), counts.tolist(), strict=True))


def _count_in_map(density: np.ndarray, frame: int) -> int:
    total = float(density.sum(dtype=np.float64))
    if not 0 <= total < np.inf:
        raise GtbuildError(f"the map of frame {frame} adds up to {total}; get the file again")
    return round(total)
