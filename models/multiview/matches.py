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
from gtbuild_models.layers import conv_relu
from gtbuild_models.multiview.homography import HomographyNetwork, PairTruth
from gtbuild_models.multiview.projection import cell_centres
from gtbuild_models.multiview.views import FEATURE_STRIDE
from gtbuild_models.resnet import ResNet

MAX_HEADS = 512
HEAD_LOGIT = -1.0
MIN_MATCHES, AGREEING_PX = 8, 16.0
SHARPNESS = 20.0
LEAST_SIMILARITY = 0.5  # What "not in the other view" scores.


class HeadMatching(HomographyNetwork):
    """Features are a head's logit and a descriptor. The decoder is a robust fit through the matches."""

    channels = 33

    def __init__(self) -> None:
        super().__init__(ResNet())
        self.describe = nn.Sequential(conv_relu(128, 96), nn.Conv2d(96, self.channels, 1))

    def forward(self, images: Tensor) -> Tensor:
        maps = self.describe(self.last_level(images)).float()
        return torch.cat([maps[:, :1] - 3, F.normalize(maps[:, 1:], dim=1)], dim=1)  # Few cells are heads.

    def homographies(self, features: Tensor) -> Tensor:
        views, (rows, columns) = len(features), features.shape[2:]
        centres = cell_centres(rows, columns, features)[..., :2].flatten(0, 1)
        places, descriptors = zip(
            *(_heads(cells, centres) for cells in features.float().flatten(2)), strict=True
        )
        matrices = np.where(np.eye(views, dtype=bool)[..., None, None], np.eye(3), DUMMY)
        shape_hw = rows * FEATURE_STRIDE, columns * FEATURE_STRIDE
        # RANSAC depends on which view comes first, so an order is taken that the caller's cannot change.
        for i, j in combinations(sorted(range(views), key=lambda view: descriptors[view].tobytes()), 2):
            if len(matches := _mutual_matches(descriptors[i], descriptors[j])) >= MIN_MATCHES:
                matrices[i, j], matrices[j, i] = _fitted(
                    places[i].tobytes(), places[j].tobytes(), matches, shape_hw
                )
        return torch.from_numpy(matrices).float().to(features.device)

    def losses(self, features: Tensor, truth: PairTruth) -> dict[str, Tensor]:
        (rows, columns), seen = features.shape[2:], truth.heads[..., 0].isfinite()
        x, y = ((truth.heads.nan_to_num() + 1) / 2).unbind(dim=-1)
        cells = (y * rows).long().clamp(0, rows - 1) * columns + (x * columns).long().clamp(0, columns - 1)
        logits, descriptors = features[:, 0].flatten(1), features[:, 1:].flatten(2)
        is_head = torch.zeros_like(logits).scatter_add_(1, cells, seen.float()).clamp(max=1)
        heads = F.binary_cross_entropy_with_logits(logits, is_head, reduction="sum")
        people = descriptors.gather(2, cells[:, None].expand(-1, descriptors.shape[1], -1))
        return {"loss_heads": heads / seen.sum().clamp(min=20), "loss_people": _people_loss(people, seen)}


@lru_cache(maxsize=4096)  # The groups of views that are drawn from one moment share their pairs.
def _fitted(
    places_i: bytes, places_j: bytes, matches: tuple[tuple[int, int], ...], shape_hw: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    heads_i, heads_j = (np.frombuffer(places).reshape(-1, 2) for places in (places_i, places_j))
    rows_i, rows_j = np.transpose(matches)
    # Wrong matches are parted first, since the shards' fit would start again and again to explain them.
    source_px, target_px = to_pixels(heads_i[rows_i], shape_hw), to_pixels(heads_j[rows_j], shape_hw)
    H, agree = cv2.findHomography(source_px, target_px, cv2.RANSAC, AGREEING_PX, maxIters=1000)
    if agree.sum() < MIN_MATCHES:  # Any four matches fit some homography, and by chance so do five or six.
        return DUMMY, DUMMY
    errors_px = np.hypot(*(cv2.perspectiveTransform(source_px[None], H)[0] - target_px).T)
    wrong = errors_px > AGREEMENT * shape_hw[1]
    # The other heads stay, in rows of their own: a true overlap must explain many.
    partners, alone_j = np.full_like(heads_i, np.nan), np.delete(heads_j, rows_j[~wrong], axis=0)
    partners[rows_i[~wrong]] = heads_j[rows_j[~wrong]]
    padded_i = np.concatenate([heads_i, np.full_like(alone_j, np.nan)])
    return fit_robustly(padded_i, np.concatenate([partners, alone_j]), shape_hw).matrices


def _people_loss(people: Tensor, seen: Tensor) -> Tensor:
    """Each head picks its own person among another view's heads, or nobody. `people` is (V, C, N)."""
    views, count = seen.shape
    with torch.autocast(people.device.type, enabled=False):
        similarity = torch.einsum("icn,jcm->ijnm", people, people).masked_fill(~seen[:, None], -2)
    chances = (SHARPNESS * F.pad(similarity, (0, 1), value=LEAST_SIMILARITY)).log_softmax(dim=-1)
    surprise = -torch.where(seen, chances[..., :count].diagonal(dim1=2, dim2=3), chances[..., count])
    asked = seen[:, None] & ~torch.eye(views, dtype=torch.bool, device=seen.device)[..., None]
    return (surprise * asked).sum() / asked.sum().clamp(min=1)


def _heads(cells: Tensor, centres: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The places and descriptors of the cells that most likely hold a head."""
    logits, chosen = cells[0].topk(min(MAX_HEADS, len(centres)))
    chosen = chosen[logits > HEAD_LOGIT]
    return centres[chosen].double().cpu().numpy(), cells[1:, chosen].T.cpu().numpy()


def _mutual_matches(descriptors_i: np.ndarray, descriptors_j: np.ndarray) -> tuple[tuple[int, int], ...]:
    """The rows of heads that are each other's best match."""
    correlation = descriptors_i @ descriptors_j.T
    if not correlation.size:
        return ()
    best, own = correlation.argmax(axis=1), np.arange(len(descriptors_i))
    mutual = (correlation.argmax(axis=0)[best] == own) & (correlation[own, best] > LEAST_SIMILARITY)
    return tuple(zip(own[mutual].tolist(), best[mutual].tolist(), strict=True))
