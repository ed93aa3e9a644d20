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
from gtbuild.jobs.job import EntryBuilder, Job, Unit, resolve_names
from gtbuild.jobs.lockstep import Steps
from gtbuild.manifest import SCALE_MAPS, Manifest
from gtbuild.options import Options
from gtbuild.pipelines.heads import Heads, place_heads
from gtbuild.readers.single_view.search import find_photos, read_labels
from gtbuild.records import NO_HEADS, PhotoSource, Skipped
from gtbuild.scale.boxes import sizes_from_boxes
from gtbuild.shards.schema import PHOTO_RECORD, Counted, Entry, Tally, labels_digest

# Raise this with any change to what the same photo, labels and settings give, apart from head sizes.
ALGORITHM_VERSION = 2


@dataclass(frozen=True)
class PhotoSettings:
    """The options, with the manifest's defaults filled in. Sizes are in pixels of the stored picture."""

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


def scale_maps_job(manifest: Manifest, root: Path, options: Options) -> Job[PhotoSource]:
    settings = _settings(manifest, options)
    skipped = Skipped()
    remarks: list[str] = []
    labels_root = Path(options.labels) if options.labels else None
    if manifest.is_own:
        from gtbuild.readers.custom.single_view import find_own_photos

        photos, manifest, remarks = find_own_photos(manifest, root, labels_root, options.unlabelled, skipped)
    else:
        photos = find_photos(manifest, root, labels_root, options.unlabelled, skipped)
    builder = EntryBuilder(
        kind=SCALE_MAPS,
        settings=asdict(settings),
        algorithm=f"maps {ALGORITHM_VERSION}, sizes {scale.ALGORITHM_VERSION}",
        steps=partial(build_photo, manifest, settings),
    )
    units = [_unit(photo) for photo in photos]
    excluded = resolve_names((photo.name for photo in photos), options.exclude)
    return Job(builder, units, excluded, skipped, manifest, remarks)


def build_photo(manifest: Manifest, settings: PhotoSettings, source: PhotoSource) -> Steps[Entry]:
    """Each `yield` lets the shard's other photos take the same step, which is faster."""
    labels = read_labels(source, manifest.format)
    yield
    photo = load_photo(source.image_file, settings.max_long_side, settings.short_side)
    yield
    with naming(source.label_file or source.image_file):
        heads = place_heads(labels, photo, manifest)
        if settings.scale == "boxes" and heads.box_sizes is None and len(heads.points_xy):
            raise GtbuildError("has no box for each head, which --scale boxes needs; use --scale mrf")
    yield
    sizes_px = _head_sizes(photo, heads, settings.scale).astype(np.float32)
    if not photo.is_decoded:
        yield
    image = np.frombuffer(photo.encoded(), np.uint8)
    thumbnail = photo.grey_thumbnail(THUMBNAIL_SIDE)
    photo.forget_pixels()
    yield
    if settings.sigma_px:
        sigmas_px = np.full_like(sizes_px, settings.sigma_px)
    else:
        sigmas_px = sizes_px * np.float32(settings.sigma_ratio)
    if settings.band_edges:
        band_index = assign_bands(sizes_px, settings.band_edges)
    else:
        band_index = quarter_bands(sizes_px)
    facts = {
        "fold": source.fold,
        "shape_hw": photo.shape_hw,
        "original_shape_hw": photo.original_shape_hw,
        "count": len(sizes_px),
        "labelled_count": len(labels.points_xy),
        "fingerprint": fingerprint(thumbnail).hex(),
        "tally": _tally(heads, band_index, settings),
    }
    if source.sequence is not None:
        facts["sequence"] = source.sequence
    yield
    record = {
        "image": image,
        "points_xy": heads.points_xy,
        "head_sizes": sizes_px,
        "sigmas_px": sigmas_px,
        "band_index": band_index,
        "bands": band_maps(heads.points_xy, sigmas_px, band_index, photo.shape_hw, settings.stride),
    }
    return Entry(facts, {PHOTO_RECORD: record})


def _head_sizes(photo: Photo, heads: Heads, method: str) -> np.ndarray:
    if method == "boxes":
        box_sizes = np.empty(0) if heads.box_sizes is None else heads.box_sizes
        return sizes_from_boxes(heads.points_xy.astype(np.float64), box_sizes)
    pixels = photo.rgb if method in scale.MRF_METHODS else None  # The other rules spare the decoding.
    return scale.estimate_head_sizes(pixels, heads.points_xy, method)


def _tally(heads: Heads, band_index: np.ndarray, settings: PhotoSettings) -> Tally:
    tally = {Counted(what): amount for what, amount in heads.tally.items()}
    for band, amount in enumerate(np.bincount(band_index, minlength=BANDS).tolist()):
        tally[Counted.of_band(band)] = amount
    if settings.scale == "boxes" and heads.box_sizes is not None:
        tally[Counted.EMPTY_BOXES] = int((heads.box_sizes <= 0).sum())
    return tally


def _unit(photo: PhotoSource) -> Unit[PhotoSource]:
    files = [photo.image_file]
    other_inputs = str(photo.fold)
    if photo.labels is None:
        assert photo.label_file
        files.append(photo.label_file)
    else:
        other_inputs += f" {bool(photo.error)} {labels_digest(photo.labels)}"
    if photo.sequence is not None:
        other_inputs += f" {photo.sequence}"
    has_labels = photo.labels is not NO_HEADS or bool(photo.error)
    return Unit(photo.name, photo.split, tuple(files), other_inputs, photo, has_labels=has_labels)


def _settings(manifest: Manifest, options: Options) -> PhotoSettings:
    if options.sigma and options.sigma_ratio:
        raise GtbuildError("give --sigma or --sigma-ratio, not both")
    if options.scale == "boxes" and manifest.format == "mat":
        raise GtbuildError(f"{manifest.name} has no boxes, which --scale boxes needs; use --scale mrf")
    sigma_ratio = options.sigma_ratio or DEFAULT_SIGMA_RATIO
    return PhotoSettings(
        dataset=manifest.name,
        stride=options.stride,
        scale=options.scale,
        sigma_ratio=None if options.sigma else sigma_ratio,
        sigma_px=options.sigma,
        bands=options.bands,
        band_edges=_band_edges(manifest, options),
        max_long_side=_max_long_side(manifest, options),
        short_side=_short_side(options),
        label_frame=manifest.label_frame,
    )


def _band_edges(manifest: Manifest, options: Options) -> list[float] | None:
    if options.bands == "per-image":
        if options.band_edges:
            raise GtbuildError("--band-edges has no meaning with --bands per-image; give one of them")
        return None
    edges = [float(edge) for edge in options.band_edges or manifest.band_edges]
    if len(edges) != BANDS - 1 or not 0 < edges[0] < edges[1] < edges[2] < np.inf:
        raise GtbuildError(f"band edges must be three rising sizes in pixels, such as 8,16,32, not {edges}")
    return edges


def _max_long_side(manifest: Manifest, options: Options) -> int | None:
    """None, which users and manifests write as 0, means no limit."""
    if options.max_long_side is not None:
        return options.max_long_side or None
    if options.short_side:
        return None
    return manifest.max_long_side or None


def _short_side(options: Options) -> list[int] | None:
    if not options.short_side:
        return None
    limits = list(options.short_side)
    if len(limits) != 2 or not 0 < limits[0] <= limits[1]:
        raise GtbuildError("--short-side takes the least and the most pixels, such as 512,2048")
    return limits
