"""Telling when paired heads cannot fix a homography: they are too few, or on a line.

Points are (N, 2) and normalised, unless their name ends in `_px`.
"""

import numpy as np

from gtbuild.multiview.geometry import Status, transfer

MIN_PAIRS = 4
CLICK_NOISE_PX = 1.5
_SPOT_PX = 6.0  # Somebody who stands still is labelled within this distance.
# A camera at head height sees a whole crowd in a band under a pixel thick. With this many different
# places in the band, the fit can tell whether it is noise.
_MANY_PLACES = 30
_THINNEST_BAND_PX = 0.05
# A fit knows the sides of a line if this share of its misses is under this part of the mean offset.
_GOOD_SHARE = 0.55
_GOOD_MISS = 0.7


def status_without_fit(source: np.ndarray, target: np.ndarray, px_per_unit: np.ndarray) -> Status | None:
    """Why these pairs give no homography. None if a fit is worth trying."""
    if not len(source):
        return Status.NO_OVERLAP
    source_px = source * px_per_unit
    target_px = target * px_per_unit
    if len(source) < MIN_PAIRS or _stand_on_three_spots(source_px, target_px):
        return Status.TOO_FEW_PAIRS
    thickness_px = min(_thickness_px(source_px), _thickness_px(target_px))
    if thickness_px > CLICK_NOISE_PX:
        return None
    if thickness_px > _THINNEST_BAND_PX and count_cells(source_px) >= _MANY_PLACES:
        return None
    return Status.DEGENERATE


def predicts_across_line(
    H: np.ndarray, source: np.ndarray, target: np.ndarray, px_per_unit: np.ndarray
) -> bool:
    """Whether the fit knows on which side of their best line the heads are. If not, they are on it."""
    centred, scatter = _centred_and_scatter(target * px_per_unit)
    _, axes = np.linalg.eigh(scatter)
    across = axes[:, 0]
    mean_offset_px = np.abs(across @ centred).mean()
    misses_px = np.abs((transfer(source, H) - target) * px_per_unit @ across)
    return bool(np.count_nonzero(misses_px < _GOOD_MISS * mean_offset_px) > _GOOD_SHARE * len(misses_px))


def count_cells(points_xy: np.ndarray) -> int:
    """How many cells of the unit grid hold a point."""
    x, y = points_xy.round().T
    return len(np.unique(x + 1j * y))  # Much faster than unique rows.


def _stand_on_three_spots(source_px: np.ndarray, target_px: np.ndarray) -> bool:
    """Three people who stand still are three pairs, however many frames show them."""
    places = np.column_stack([source_px, target_px]).T.copy()  # (4, N)
    for _ in range(MIN_PAIRS - 1):
        elsewhere = np.abs(places - places[:, :1]).max(axis=0) > _SPOT_PX
        if not elsewhere.any():
            return True
        places = places[:, elsewhere]
    return False


def _centred_and_scatter(points_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points less their mean, as (2, N), and their (2, 2) scatter matrix."""
    mean = np.ones(len(points_px)) @ points_px / len(points_px)  # Faster than `mean` along this axis.
    centred = (points_px - mean).T
    return centred, centred @ centred.T


def _thickness_px(points_px: np.ndarray) -> float:
    """The spread across the points' line, without the farthest: one point off a line fixes too little."""
    count = len(points_px)
    centred, scatter = _centred_and_scatter(points_px)
    leverage = (np.linalg.solve(scatter + 1e-6 * np.eye(2), centred) * centred).sum(axis=0)
    farthest = centred[:, leverage.argmax()]
    scatter_of_rest = scatter - np.outer(farthest, farthest) * count / (count - 1)
    least_variance = max(np.linalg.eigvalsh(scatter_of_rest)[0], 0) / (count - 1)
    return float(np.sqrt(least_variance))
