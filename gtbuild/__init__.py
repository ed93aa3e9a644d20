"""Ground truth for crowd counting. `docs/python-api.md` describes the names below."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gtbuild.errors import GtbuildError

if TYPE_CHECKING:
    from gtbuild.density import density_map
    from gtbuild.scale import estimate_head_boxes, estimate_head_sizes, segment_heads
    from gtbuild.shards.reader import open_shards

__all__ = [
    "GtbuildError",
    "density_map",
    "estimate_head_boxes",
    "estimate_head_sizes",
    "open_shards",
    "segment_heads",
]

_HOMES = {
    "density_map": "gtbuild.density",
    "estimate_head_boxes": "gtbuild.scale",
    "estimate_head_sizes": "gtbuild.scale",
    "open_shards": "gtbuild.shards.reader",
    "segment_heads": "gtbuild.scale",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `gtbuild --help` does not wait for numba and OpenCV.
    if name not in _HOMES:
        raise AttributeError(f"module 'gtbuild' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
