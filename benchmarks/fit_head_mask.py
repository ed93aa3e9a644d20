#!/usr/bin/env python
"""Refit a U-Net that gives the graph cut its unary term, on photos with boxed heads. Needs torch.

    fit_head_mask.py DATA/head-boxes/fit --grid coarse|fine [--out FILE.npz] [--hold-out]

The photos have boxes and no masks, so the loss asks for three things that a box does tell: the mask has
the drawn box, the box's middle is head and its outside is not, and neighbouring pixels of one colour get
one label. The last is from Tian et al., "BoxInst", 2021. Refit the cue first: it places the patches.
"""

from typing import NamedTuple

import boxed_photos
import fitting
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from gtbuild.scale import fitted_unary, mrf, patches, segments
from gtbuild.scale.network import weights_file


class Plan(NamedTuple):
    grid: patches.PatchGrid
    widths: tuple[int, ...]  # Channels at each level of the U-Net.
    median_head_px: tuple[float, float]  # The range of the degraded copies.
    smallest_px: float
    copies: int  # Of each photo.
    batch: int
    steps: int
    affinity_weight: float


PLANS = {
    "coarse": Plan(
        patches.COARSE,
        widths=(8, 16, 32),
        median_head_px=(12, 60),
        smallest_px=0.75 * mrf.MIN_CUT_SIZE_PX,
        copies=24,
        batch=128,
        steps=6000,
        affinity_weight=0.3,
    ),
    "fine": Plan(
        patches.FINE,
        widths=(16, 32, 32, 48),
        median_head_px=(7, 90),
        smallest_px=0,
        copies=16,
        batch=64,
        steps=9000,
        affinity_weight=1.0,
    ),
}
LAST_WIDTH = 8
HEADS_PER_COPY = 24
PACKED_SHARE = 0.12
# Standard deviations. The cue knows these photos, so its ellipses are made worse, as on new photos.
LOG_SIZE_JITTER = 0.06
CENTRE_JITTER = 0.03
TILT_RADIANS = 0.12
# In radii of the box's ellipse. Between the two, only the box and the colours decide.
SURELY_HEAD = 0.7
SURELY_BACKGROUND = 1.15
BOX_LOSS_WEIGHT = 4
FACE_LOSS_WEIGHT = 0.6
# The cut is all or nothing, so the box is taken from sharpened probabilities.
SHARPNESS = 2


def examples(photo, plan, rng):
    """Return (n, side, side, 3) stored colours, (n, side, side) ownership of 0-255, and (n, 5) targets.

    A target is the true centre and the true sides, in expected sizes, and whether the box is a head's.
    """
    segmenter = mrf.HeadSegmenter(photo.image, boxed_photos.clicks(photo, rng), "mrf")
    centres_xy, sizes_px = segmenter.expected
    sizes_px *= np.exp(rng.normal(0, LOG_SIZE_JITTER, sizes_px.shape))
    centres_xy += rng.normal(0, CENTRE_JITTER, centres_xy.shape) * sizes_px[:, None]
    heads = rng.permutation(np.flatnonzero(sizes_px >= plan.smallest_px))[:HEADS_PER_COPY]
    if not len(heads):
        return None
    tilt = rng.normal(0, TILT_RADIANS)
    rotation = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]], np.float32)
    colours, owned = segmenter.patches(segmenter.expected, heads, plan.grid.offsets_xy @ rotation)

    rows = segmenter.first_rows[heads]
    steps_xy = (photo.centres_xy[rows] - centres_xy[heads]) @ rotation.T
    sides_xy = photo.sides_xy[rows] * boxed_photos.HEAD_PER_BOX[photo.kind]
    boxes = np.hstack([steps_xy, sides_xy]) / sizes_px[heads, None]
    targets = np.column_stack([boxes, np.full(len(heads), photo.kind == "heads")]).astype(np.float32)
    shape = (len(heads), plan.grid.side, plan.grid.side)
    stored_ownership = np.rint(255 * owned.T.clip(0, 1)).astype(np.uint8)
    return fitting.stored_colours(colours).reshape(*shape, 3), stored_ownership.reshape(shape), targets


def all_examples(photos, plan):
    rng = np.random.default_rng(0)
    found = []
    for photo in photos:
        photo = boxed_photos.shrunk_to(photo, plan.median_head_px[1])
        crowd = boxed_photos.packed(boxed_photos.shrunk_to(photo, 24), rng)
        for _ in range(plan.copies):
            source = crowd if rng.random() < PACKED_SHARE else photo
            copy = boxed_photos.degraded(source, boxed_photos.log_uniform(rng, *plan.median_head_px), rng)
            found.append(examples(copy, plan, rng))
    return [np.concatenate(arrays) for arrays in zip(*filter(None, found), strict=True)]


class TrainableUnary(nn.Module):
    """The twin in torch of `gtbuild.scale.fitted_unary.fitted_log_odds`, with heads on the first axis."""

    def __init__(self, grid, widths):
        super().__init__()
        self.levels = len(widths)
        self.radii = torch.from_numpy(grid.radii).float().view(1, grid.side, grid.side)
        self.layers = nn.ModuleDict()
        for level, (before, width) in enumerate(zip((fitted_unary.INPUTS, *widths), widths, strict=False)):
            self.layers[f"down{level}"] = nn.Conv2d(before, width, 3, stride=2, padding=1)
            if level:
                self.layers[f"same{level}"] = nn.Conv2d(width, width, 3, padding=1)
                self.layers[f"up{level - 1}"] = nn.Conv2d(width, before, 3, padding=1)
        self.layers["last"] = nn.Conv2d(widths[0], LAST_WIDTH, 3, padding=1)
        self.output = nn.Conv2d(LAST_WIDTH, 1, 1)
        for layer in self.layers.values():
            nn.init.kaiming_normal_(layer.weight)
            # Muon takes matrices. This order of the axes is also torch's quickest, and `fitted_unary`'s.
            layer.weight = nn.Parameter(layer.weight.detach().permute(0, 2, 3, 1).flatten(1))

    def layer(self, name, features):
        layer = self.layers[name]
        filters = layer.weight.view(len(layer.weight), 3, 3, -1).permute(0, 3, 1, 2)
        return functional.conv2d(features, filters, layer.bias, layer.stride, padding=1).relu_()

    def forward(self, colours, owned):
        """(N, side, side, 3) normalised colours and (N, side, side) ownership give log odds of that shape."""
        inputs = torch.cat([colours, owned[..., None], self.radii.expand_as(owned)[..., None]], dim=3)
        hidden = inputs.permute(0, 3, 1, 2)
        skips = []
        for level in range(self.levels):
            hidden = self.layer(f"down{level}", hidden)
            if level:
                hidden = self.layer(f"same{level}", hidden)
            skips.append(hidden)
        for level in reversed(range(self.levels - 1)):
            hidden = functional.interpolate(self.layer(f"up{level}", hidden), scale_factor=2) + skips[level]
        half_size = self.output(self.layer("last", hidden))[:, 0].float()
        doubling = torch.from_numpy(fitted_unary.doubling_matrix(half_size.shape[1]))
        corrections = (doubling @ half_size @ doubling.T).float()
        return corrections + fitted_unary.ELLIPSE_LOG_ODDS * (1 - self.radii)

    def exported(self):
        arrays = {}
        for name, layer in [*self.layers.items(), ("output", self.output)]:
            arrays[name] = layer.weight.detach().flatten(1).numpy().astype(np.float16)
            arrays[f"{name}_bias"] = layer.bias.detach().numpy().astype(np.float16)
        return arrays


def box_loss(log_odds, targets, offsets_xy):
    """How far the box of `segment_boxes` is from the drawn one. A face box tells only the head's size."""
    masks = torch.sigmoid(SHARPNESS * log_odds).flatten(1)
    shares = masks / (masks.sum(dim=1, keepdim=True) + 1e-3)
    centres_xy = shares @ offsets_xy
    variances_xy = (shares @ offsets_xy.square() - centres_xy.square()).clamp(min=1e-3)
    sides_xy = segments.BOX_MARGIN * segments.ELLIPSE_WIDTH_IN_SDS * variances_xy.sqrt()
    true_sides_xy = targets[:, 2:4]
    shifts = (centres_xy - targets[:, :2]) / true_sides_xy
    log_ratios = (sides_xy / true_sides_xy).log()
    edge_error = ((shifts + log_ratios / 2).abs() + (shifts - log_ratios / 2).abs()).mean(dim=1)
    size_error = log_ratios.mean(dim=1).abs()
    return torch.where(targets[:, 4] > 0, edge_error + size_error / 2, FACE_LOSS_WEIGHT * size_error).mean()


def region_loss(log_odds, targets, offsets_xy):
    """Cross entropy on the pixels that the box settles. A face is not centred on its head, so allow more."""
    from_centre_xy = (offsets_xy.T - targets[:, :2, None]) / (targets[:, 2:4, None] / 2)
    radii = from_centre_xy.square().sum(dim=1).sqrt()
    slack = 0.3 * (1 - targets[:, 4:])
    is_head = radii < SURELY_HEAD - slack
    is_settled = is_head | (radii > SURELY_BACKGROUND + slack)
    return functional.binary_cross_entropy_with_logits(
        log_odds.flatten(1), is_head.float(), is_settled.float()
    )


def affinity_loss(log_odds, stored):
    """The expected length of the outline, in patch sides, discounted where it runs along a colour edge."""
    masks = torch.sigmoid(log_odds)
    colours = torch.from_numpy(np.ascontiguousarray(stored.transpose(3, 0, 1, 2))).float()
    total = 0
    for axis in (-1, -2):
        contrasts = colours.diff(dim=axis).square().sum(dim=0)
        typical = contrasts.mean(dim=(1, 2), keepdim=True) + 10
        likeness = 1 / (1 + 2 * contrasts / typical)
        before = masks.narrow(axis, 0, masks.shape[axis] - 1)
        after = masks.narrow(axis, 1, masks.shape[axis] - 1)
        total += (likeness * (before + after - 2 * before * after)).mean()
    return total


def batch_loss(model, arrays, plan, rng):
    rows = rng.integers(len(arrays[0]), size=plan.batch)
    stored, owned, targets = (array[rows] for array in arrays)
    stored[::2] = stored[::2, :, ::-1]
    owned[::2] = owned[::2, :, ::-1]
    targets[::2, 0] *= -1
    colours = fitting.colour_jitter(stored, rng, grey_share=0.2, negative_share=0.04)
    with torch.autocast("cpu", torch.bfloat16):
        log_odds = model(colours, torch.from_numpy(owned) / 255)
    targets = torch.from_numpy(targets)
    offsets_xy = torch.from_numpy(plan.grid.offsets_xy)
    loss = BOX_LOSS_WEIGHT * box_loss(log_odds, targets, offsets_xy)
    loss += region_loss(log_odds, targets, offsets_xy)
    return loss + plan.affinity_weight * affinity_loss(log_odds, stored)


def fit(arrays, plan):
    fitting.make_repeatable()
    rng = np.random.default_rng(0)
    model = TrainableUnary(plan.grid, plan.widths)
    print(f"{len(arrays[0]):,} examples", flush=True)
    matrices = [layer.weight for layer in model.layers.values()]
    return fitting.train(
        model,
        matrices,
        lambda: batch_loss(model, arrays, plan, rng),
        plan.steps,
        learning_rate=0.012,
        weight_decay=0.03,
    )


def main():
    parser = fitting.argument_parser(__doc__)
    parser.add_argument("--grid", choices=PLANS, required=True)
    args = parser.parse_args()
    plan = PLANS[args.grid]
    fitting.make_repeatable()
    photos = boxed_photos.read_photos(args.folder)
    arrays = all_examples([photos[index] for index in fitting.fitted_indices(photos, args.hold_out)], plan)
    np.savez_compressed(args.out or weights_file(plan.grid.weights), **fit(arrays, plan).exported())


if __name__ == "__main__":
    main()
