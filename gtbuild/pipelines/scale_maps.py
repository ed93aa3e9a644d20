"""The `scale-maps` job: from one photo and its labels to head sizes and four density bands."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gtbuild import scale
from gtbuild.density import BANDS, DEFAULT_SIGMA_RATIO, assign_bands, band_maps, quarter_bands
from gtbuild.errors import GtbuildError, naming
from gtbuild.fingerprint import THUMBNAIL_SIDE, fingerprint
from gtbuild.images import Photo, load_photo
from gtbuild.jobs.exclude import resolve_names
from gtbuild.jobs.job import Job, Recipe, Unit
from gtbuild.manifest import SCALE_MAPS, Manifest
from gtbuild.options import Options
from gtbuild.pipelines.heads import Heads, place_heads
from gtbuild.readers.single_view.search import find_photos, read_labels
from gtbuild.records import PhotoSource, Skipped
from gtbuild.scale.boxes import sizes_from_boxes
from gtbuild.shards.schema import Entry, labels_digest

# Raise this with any change to what the same photo, labels and settings give, apart from head sizes.
ALGORITHM_VERSION = 1


@dataclass(frozen=True)
class Settings:
    dataset: str
    stride: int
    scale: str
    sigma_ratio: float | None
    sigma_px: float | None
    bands: str
    band_edges: list[float] | None
    max_long_side: int | None
    short_side: list[int] | None
    label_frame: str


def scale_maps_job(manifest: Manifest, root: Path, options: Options) -> Job:
    settings, skipped = _settings(manifest, options), Skipped()
    labels_root = Path(options.labels) if options.labels else None
    if manifest.is_own:
        from gtbuild.readers.custom.single_view import find_own_photos

        photos, manifest, remarks = find_own_photos(manifest, root, labels_root, options.unlabelled, skipped)
    else:
        photos, remarks = find_photos(manifest, root, labels_root, options.unlabelled, skipped), []
    algorithm = f"maps {ALGORITHM_VERSION}, sizes {scale.ALGORITHM_VERSION}"
    recipe = Recipe(SCALE_MAPS, asdict(settings), algorithm, partial(build_photo, manifest, settings))
    return Job(
        recipe,
        [_unit(photo) for photo in photos],
        resolve_names(photos, options.exclude),
        skipped,
        manifest,
        remarks,
    )


def build_photo(manifest: Manifest, settings: Settings, source: PhotoSource) -> Entry:
    labels = read_labels(source, manifest.format)
    photo = load_photo(source.image_file, settings.max_long_side, settings.short_side)
    with naming(source.label_file or source.image_file):
        heads = place_heads(labels, photo, manifest)
        if settings.scale == "boxes" and heads.box_sizes is None and len(heads.points_xy):
            raise GtbuildError("has no box for each head, which --scale boxes needs; use --scale mrf")
    sizes = _head_sizes(photo, heads, settings.scale).astype(np.float32)
    sigmas = (
        np.full_like(sizes, settings.sigma_px)
        if settings.sigma_px
        else sizes * np.float32(settings.sigma_ratio)
    )
    band_index = assign_bands(sizes, settings.band_edges) if settings.band_edges else quarter_bands(sizes)
    tally = heads.tally | {
        f"band {i}": n for i, n in enumerate(np.bincount(band_index, minlength=BANDS).tolist())
    }
    if settings.scale == "boxes" and heads.box_sizes is not None:
        tally["empty boxes"] = int((heads.box_sizes <= 0).sum())
    record = {
        "image": np.frombuffer(photo.encoded(), np.uint8),
        "points_xy": heads.points_xy,
        "head_sizes": sizes,
        "sigmas_px": sigmas,
        "band_index": band_index,
        "bands": band_maps(heads.points_xy, sigmas, band_index, photo.shape_hw, settings.stride),
    }
    facts = {
        "fold": source.fold,
        "shape_hw": photo.shape_hw,
        "original_shape_hw": photo.original_shape_hw,
        "count": len(sizes),
        "labelled_count": len(labels.points_xy),
        "fingerprint": fingerprint(photo.grey_thumbnail(THUMBNAIL_SIDE)).hex(),
        "tally": tally,
    }
    if source.sequence is not None:
        facts["sequence"] = source.sequence
    return Entry(facts, {"": record})


def _head_sizes(photo: Photo, heads: Heads, method: str) -> np.ndarray:
    if method == "boxes":
        boxes = np.empty(0) if heads.box_sizes is None else heads.box_sizes
        return sizes_from_boxes(heads.points_xy.astype(np.float64), boxes)
    return scale.estimate_head_sizes(photo.rgb if method.startswith("mrf") else None, heads.points_xy, method)


def _unit(photo: PhotoSource) -> Unit:
    files = [photo.image_file]
    given = str(photo.fold)
    if photo.labels is None:
        assert photo.label_file
        files.append(photo.label_file)
    else:
        given += f" {bool(photo.error)} {labels_digest(photo.labels)}"
    if photo.sequence is not None:
        given += f" {photo.sequence}"
    return Unit(photo.name, photo.split, tuple(files), given, photo)


def _settings(manifest: Manifest, options: Options) -> Settings:
    if options.sigma and options.sigma_ratio:
        raise GtbuildError("give --sigma or --sigma-ratio, not both")
    if options.band_edges and options.bands == "per-image":
        raise GtbuildError("--band-edges has no meaning with --bands per-image; give one of them")
    edges = [float(edge) for edge in options.band_edges or manifest.band_edges]
    if len(edges) != BANDS - 1 or not 0 < edges[0] < edges[1] < edges[2] < np.inf:
        raise GtbuildError(f"band edges must be three rising sizes in pixels, such as 8,16,32, not {edges}")
    if options.short_side and not (
        len(options.short_side) == 2 and 0 < options.short_side[0] <= options.short_side[1]
    ):
        raise GtbuildError("--short-side takes the least and the most pixels, such as 512,2048")
    if options.scale == "boxes" and manifest.format == "mat":
        raise GtbuildError(f"{manifest.name} has no boxes, which --scale boxes needs; use --scale mrf")
    default_long_side = 0 if options.short_side else manifest.max_long_side
    return Settings(
        dataset=manifest.name,
        stride=options.stride,
        scale=options.scale,
        sigma_ratio=None if options.sigma else options.sigma_ratio or DEFAULT_SIGMA_RATIO,
        sigma_px=options.sigma,
        bands=options.bands,
        band_edges=edges if options.bands == "global" else None,
        max_long_side=(default_long_side if options.max_long_side is None else options.max_long_side) or None,
        short_side=list(options.short_side) if options.short_side else None,
        label_frame=manifest.label_frame,
    )
