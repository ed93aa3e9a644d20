"""A homography network for cameras that it has never seen: it finds the same people in both views."""

from functools import lru_cache
from itertools import combinations

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gtbuild.multiview.geometry import DUMMY, to_pixels
from gtbuild.multiview.pair import AGREEMENT, fit_robustly
from gtbuild_models.multiview.homography import HomographyNetwork, PairTruth
from gtbuild_models.multiview.projection import cell_centres
from gtbuild_models.multiview.views import FEATURE_STRIDE
from gtbuild_models.networks.layers import conv_relu

MAX_HEADS = 512
HEAD_PRIOR_LOGIT = -3  # Few cells hold a head.
LEAST_HEAD_LOGIT = -1.0
MIN_MATCHES = 8  # Any four matches fit some homography, and by chance so do five or six.
RANSAC_THRESHOLD_PX = 16.0
INVERSE_TEMPERATURE = 20.0
LEAST_SIMILARITY = 0.5  # What "not in the other view" scores.
_LEAST_HEADS_IN_LOSS = 20  # It keeps the loss of a nearly empty frame from outweighing the others.

Matches = tuple[tuple[int, int], ...]  # Pairs of a row among view i's heads and a row among view j's.


class HeadMatching(HomographyNetwork):
    """Each cell's features are a head logit and a descriptor. Homographies are robust fits to matches."""

    channels = 1 + 32

    def __init__(self) -> None:
        super().__init__()
        self.describe = nn.Sequential(
            conv_relu(self.backbone.channels[-1], 96), nn.Conv2d(96, self.channels, 1)
        )

    def forward(self, images: Tensor) -> Tensor:
        maps = self.describe(self.last_level(images)).float()
        return torch.cat([maps[:, :1] + HEAD_PRIOR_LOGIT, F.normalize(maps[:, 1:], dim=1)], dim=1)

    def homographies(self, features: Tensor) -> Tensor:
        """RANSAC runs on the CPU, so this waits for the GPU, once for each frame."""
        views, _channels, rows, columns = features.shape
        shape_hw = (rows * FEATURE_STRIDE, columns * FEATURE_STRIDE)
        places, descriptors = zip(*map(_likely_heads, features.float().cpu()), strict=True)
        matrices = np.where(np.eye(views, dtype=bool)[..., None, None], np.eye(3), DUMMY)
        # RANSAC depends on which view comes first, so an order is taken that the caller's cannot change.
        order = sorted(range(views), key=lambda view: descriptors[view].tobytes())
        for i, j in combinations(order, 2):
            matches = _mutual_matches(descriptors[i], descriptors[j])
            if len(matches) >= MIN_MATCHES:
                fits = _fit_pair(places[i].tobytes(), places[j].tobytes(), matches, shape_hw)
                matrices[i, j], matrices[j, i] = fits
        return torch.from_numpy(matrices).float().to(features.device, non_blocking=True)

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        rows, columns = features.shape[2:]
        seen = truth.heads[..., 0].isfinite()  # (V, people)
        x, y = ((truth.heads.nan_to_num() + 1) / 2).unbind(dim=-1)  # From 0 to 1.
        cells = (y * rows).long().clamp(0, rows - 1) * columns + (x * columns).long().clamp(0, columns - 1)
        logits = features[:, 0].flatten(1)  # (V, cells)
        is_head = torch.zeros_like(logits).scatter_add_(1, cells, seen.float()).clamp(max=1)
        detection = F.binary_cross_entropy_with_logits(logits, is_head, reduction="sum")
        descriptors = features[:, 1:].flatten(2).take_along_dim(cells[:, None], dim=2)  # (V, C, people)
        return {
            "loss_heads": detection / seen.sum().clamp(min=_LEAST_HEADS_IN_LOSS),
            "loss_people": _identity_loss(descriptors, seen),
        }


def _identity_loss(descriptors: Tensor, seen: Tensor) -> Tensor:
    """Each head should pick its own person among another view's heads, or "nobody" if it is not there.

    `descriptors` is (V, C, N) for N people, and `seen` is (V, N).
    """
    views, people = seen.shape
    with torch.autocast(descriptors.device.type, enabled=False):
        similarity = torch.einsum("icn,jcm->ijnm", descriptors, descriptors)  # (V, V, N, N), -1 to 1
    similarity = similarity.masked_fill(~seen[:, None], -2)  # Whom view j does not see cannot be picked.
    with_nobody = F.pad(similarity, (0, 1), value=LEAST_SIMILARITY)  # (V, V, N, N + 1)
    log_chances = (INVERSE_TEMPERATURE * with_nobody).log_softmax(dim=-1)
    own_person = log_chances[..., :people].diagonal(dim1=2, dim2=3)  # (V, V, N)
    cross_entropy = -torch.where(seen, own_person, log_chances[..., people])
    other_view = ~torch.eye(views, dtype=torch.bool, device=seen.device)
    counted = seen[:, None] & other_view[..., None]  # (V, V, N)
    return (cross_entropy * counted).sum() / counted.sum().clamp(min=1)


def _likely_heads(features: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Of one view's (C, h, w) features: the places (N, 2) and descriptors (N, C - 1) of its heads."""
    centres = cell_centres(features.shape[1:], features.device)[..., :2].flatten(0, 1)
    logits, cells = features[0].flatten().topk(min(MAX_HEADS, len(centres)))
    cells = cells[logits > LEAST_HEAD_LOGIT]
    return centres[cells].double().numpy(), features[1:].flatten(1)[:, cells].T.numpy()


def _mutual_matches(descriptors_i: np.ndarray, descriptors_j: np.ndarray) -> Matches:
    """The heads that are each other's best match."""
    similarity = descriptors_i @ descriptors_j.T
    if not similarity.size:
        return ()
    rows_i = np.arange(len(descriptors_i))
    rows_j = similarity.argmax(axis=1)
    mutual = (similarity.argmax(axis=0)[rows_j] == rows_i) & (similarity[rows_i, rows_j] > LEAST_SIMILARITY)
    return tuple(zip(rows_i[mutual].tolist(), rows_j[mutual].tolist(), strict=True))


@lru_cache(maxsize=4096)  # The groups of views that are drawn from one moment share their pairs.
def _fit_pair(
    places_i: bytes, places_j: bytes, matches: Matches, shape_hw: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The homographies from i to j and back. The (N, 2) places come as bytes, which the cache can hash."""
    heads_i, heads_j = (np.frombuffer(places).reshape(-1, 2) for places in (places_i, places_j))
    rows_i, rows_j = np.transpose(matches)
    # Wrong matches are dropped first, since the shards' fit would start again and again to explain them.
    source_px = to_pixels(heads_i[rows_i], shape_hw)
    target_px = to_pixels(heads_j[rows_j], shape_hw)
    H, inliers = cv2.findHomography(source_px, target_px, cv2.RANSAC, RANSAC_THRESHOLD_PX, maxIters=1000)
    if inliers.sum() < MIN_MATCHES:
        return DUMMY, DUMMY
    errors_px = np.hypot(*(cv2.perspectiveTransform(source_px[None], H)[0] - target_px).T)
    right = errors_px <= AGREEMENT * shape_hw[1]
    # The other heads stay, in rows of their own: a true overlap must explain many of them.
    partners = np.full_like(heads_i, np.nan)
    partners[rows_i[right]] = heads_j[rows_j[right]]
    unmatched_j = np.delete(heads_j, rows_j[right], axis=0)
    padded_i = np.concatenate([heads_i, np.full_like(unmatched_j, np.nan)])
    return fit_robustly(padded_i, np.concatenate([partners, unmatched_j]), shape_hw).matrices
