"""What `cli predict` writes for a scene."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gtbuild.files import output_path, write_atomically
from gtbuild.images import encode
from gtbuild_models.counter import CrowdMap
from gtbuild_models.multiview.network import SceneCount
from gtbuild_models.multiview.shots import Shot
from gtbuild_models.multiview.views import STRIDE
from gtbuild_models.pictures import heat_map, weight_map
from gtbuild_models.predict import DENSITY_SUFFIX, HEAT_MAP_SUFFIX, TABLES, WEIGHT_MAP_SUFFIX
from gtbuild_models.tables import write_csv

SCENE = "scene"


def write_scene(
    out: Path, names: Sequence[str], shots: Sequence[Shot], scene: SceneCount, arrays: bool
) -> None:
    """The counts, and each view's density and weights as pictures and, if asked for, as arrays."""
    rows: list[dict[str, object]] = [{"name": SCENE, "count": scene.count}]
    for name, shot, cells, weights in zip(names, shots, scene.densities, scene.weights, strict=True):
        shape_hw, share = (shot.rgb.shape[0], shot.rgb.shape[1]), float((cells * weights).sum())
        crowd = CrowdMap(cells, STRIDE, shape_hw)
        rows.append({"name": name, "count": crowd.count, "weighted": share, "camera": shot.camera_name})
        files = {
            HEAT_MAP_SUFFIX: encode(heat_map(shot.rgb, crowd.resized(shape_hw), crowd.count)),
            WEIGHT_MAP_SUFFIX: encode(weight_map(shot.rgb, weights, shot.camera.region, share)),
        }
        if arrays:
            files |= {DENSITY_SUFFIX: _saved(cells), ".weights.npy": _saved(weights)}
        for suffix, content in files.items():
            write_atomically(output_path(out, name + suffix), content, durable=False)
    write_csv(output_path(out, TABLES["csv"]), rows)


def _saved(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()
