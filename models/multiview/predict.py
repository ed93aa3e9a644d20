"""What `cli predict` writes for a scene."""

from collections.abc import Sequence

from gtbuild.images import encode
from gtbuild.npy import npy_bytes
from gtbuild_models.counter import CrowdMap
from gtbuild_models.engine.reporting import csv_bytes
from gtbuild_models.multiview.network import SceneCount
from gtbuild_models.multiview.views import STRIDE, ViewInput
from gtbuild_models.pictures import heat_map, weight_map
from gtbuild_models.single_view.predict import (
    DENSITY_SUFFIX,
    HEAT_MAP_SUFFIX,
    TABLES,
    WEIGHT_MAP_SUFFIX,
    WEIGHTS_SUFFIX,
)

SCENE = "scene"


def scene_files(
    names: Sequence[str], views: Sequence[ViewInput], scene: SceneCount, with_arrays: bool
) -> dict[str, bytes]:
    """By name: the counts, and each view's density and weights as pictures and, if asked for, arrays."""
    rows: list[dict[str, object]] = [{"name": SCENE, "count": scene.count}]
    files = {}
    for name, view, cells, weights in zip(names, views, scene.densities, scene.weights, strict=True):
        rgb = view.image.numpy()
        crowd = CrowdMap(cells, STRIDE, rgb.shape[:2])
        weighted = float((cells * weights).sum())
        rows.append({"name": name, "count": crowd.count, "weighted": weighted, "camera": view.name})
        files[name + HEAT_MAP_SUFFIX] = encode(heat_map(rgb, crowd.resized(crowd.shape_hw), crowd.count))
        files[name + WEIGHT_MAP_SUFFIX] = encode(weight_map(rgb, weights, view.region.numpy(), weighted))
        if with_arrays:
            files |= {name + DENSITY_SUFFIX: npy_bytes(cells), name + WEIGHTS_SUFFIX: npy_bytes(weights)}
    return files | {TABLES["csv"]: csv_bytes(rows)}
