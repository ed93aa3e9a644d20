#!/usr/bin/env python
"""Refit the network that scores the candidate sizes of a head, on photos with boxed heads. Needs torch.

fit_head_cue.py DATA/head-boxes/fit [--out FILE.npz] [--hold-out]
"""

from collections import defaultdict

import boxed_photos
import fitting
import numpy as np
import torch
from torch import nn

from gtbuild.scale import fitted_cue, rings
from gtbuild.scale.neighbours import nearest_others
from gtbuild.scale.network import COLOUR_MEAN, COLOUR_SPREAD, weights_file
from gtbuild.scale.pyramid import build_pyramid

# Degraded copies of each photo. The face photos are few, but more varied and more crowded than the others.
COPIES = {"heads": 40, "faces": 80}
MEDIAN_HEAD_PX = (1.8, 45)
HEADS_PER_COPY = 48
EDGE_FILTERS = 16
WIDTH = 48
BATCH = 256
STEPS = 30_000
CENTRE_LOSS_WEIGHT = 3


def altered_copies(photo, donors, rng):
    """Yield degraded copies of a photo, some packed and some with giants, and each head's sampling weight."""
    photo = boxed_photos.shrunk_to(photo, MEDIAN_HEAD_PX[1])
    crowds = [boxed_photos.packed(boxed_photos.shrunk_to(photo, 20), rng) for _ in range(2)]
    for _ in range(COPIES[photo.kind]):
        head_px = boxed_photos.log_uniform(rng, *MEDIAN_HEAD_PX)
        copy = crowds[rng.integers(len(crowds))] if rng.random() < 0.22 else photo
        is_giant = np.zeros(len(copy.corners), bool)
        if copy is not photo and rng.random() < 0.6:
            copy, is_giant = boxed_photos.with_giants(boxed_photos.shrunk_to(copy, 12), donors, rng)
        yield boxed_photos.degraded(copy, head_px, rng), np.where(is_giant, 100.0, 1.0)


def examples(photo, weights, rng):
    """Yield (candidates, rings, log gaps, targets) for groups of heads, from two rounds of clicks.

    A target is the true size as a fractional candidate, the step to the centre, and whether that is known.
    """
    pyramid = build_pyramid(photo.image)
    for _ in range(2):
        share_clicked = 1 if rng.random() < 0.75 else rng.uniform(0.1, 0.7)
        clicked = rng.random(len(weights)) < share_clicked
        points_xy = boxed_photos.clicks(photo, rng)[clicked]
        sizes_px = photo.head_sizes[clicked]
        log_gaps = rings.neighbour_gaps(nearest_others(points_xy, 3)[0])
        counts = rings.candidate_counts(log_gaps, photo.image.shape)
        positions = (np.log(sizes_px) - rings.CANDIDATE_LOG_SIZES[0]) / rings.LOG_STEP
        steps_xy = (photo.centres_xy[clicked] - points_xy) / sizes_px[:, None]
        targets = np.column_stack([positions, steps_xy, np.full(len(positions), photo.kind == "heads")])
        order = np.argsort(rng.random(len(positions)) / weights[clicked])
        chosen = order[((positions > -1) & (positions < counts))[order]][:HEADS_PER_COPY]
        if not len(chosen):
            continue
        stop = counts[chosen].max() + fitted_cue.MARGIN
        stored = fitting.stored_colours(
            rings.sample_rings(pyramid, points_xy[chosen], fitted_cue.FIRST_RING, stop)
        )
        for count in np.unique(counts[chosen]):
            group = counts[chosen] == count
            ring_count = count + fitted_cue.MARGIN - fitted_cue.FIRST_RING
            yield count, stored[group, :ring_count], log_gaps.T[chosen[group]], targets[chosen[group]]


def photo_examples(photos, index):
    rng = np.random.default_rng(index)
    donors = boxed_photos.donor_heads([photos[i] for i in fitting.fitted_indices(photos, hold_out=True)])
    copies = altered_copies(photos[index], donors, rng)
    return [group for copy, weights in copies for group in examples(copy, weights, rng)]


def grouped(examples_by_photo):
    """Return {candidates: (rings, log gaps, targets)}, so that a batch needs no padding."""
    groups = defaultdict(list)
    for photo_groups in examples_by_photo:
        for count, *arrays in photo_groups:
            groups[count].append(arrays)
    return {n: [np.concatenate(a) for a in zip(*groups.pop(n), strict=True)] for n in sorted(groups)}


class TrainableCue(nn.Module):
    """The twin in torch of `gtbuild.scale.fitted_cue.score_rings`, with heads on the first axis."""

    def __init__(self):
        super().__init__()
        shapes = {"edges": (3 * fitted_cue.EDGE_WINDOW**2, EDGE_FILTERS)}
        shapes["ring"] = (EDGE_FILTERS * fitted_cue.SECTORS, WIDTH)
        shapes |= dict.fromkeys(fitted_cue.RADIAL_LAYERS, (2 * WIDTH, WIDTH))
        shapes["mix"] = (WIDTH + 3, WIDTH)
        self.layers = nn.ModuleDict({name: nn.Linear(*shape) for name, shape in shapes.items()})
        self.scores = nn.Linear(WIDTH, 4)
        self.tiny = nn.Linear(WIDTH, fitted_cue.TINY_CANDIDATES)
        for layer in self.layers.values():
            nn.init.kaiming_normal_(layer.weight)
        with torch.no_grad():  # Start from filters that see edges rather than brightness.
            filters = self.layers["edges"].weight.view(EDGE_FILTERS, -1, 3)
            filters -= filters.mean(dim=1, keepdim=True)

    def forward(self, colours, geometry):
        """(N, rings, ANGLES, 3) and (N, pairs, 3) give (N, candidates) logits, (N, candidates, 2) steps."""
        wrapped = torch.cat([colours[:, :, -1:], colours, colours[:, :, :1]], dim=2)
        edges = self.layers["edges"]
        filters = edges.weight.view(EDGE_FILTERS, fitted_cue.EDGE_WINDOW, fitted_cue.EDGE_WINDOW, 3)
        hidden = nn.functional.conv2d(wrapped.permute(0, 3, 1, 2), filters.permute(0, 3, 1, 2), edges.bias, 2)
        hidden = hidden.relu_().permute(0, 2, 3, 1).flatten(2)  # (N, pairs + 3, SECTORS * filters)
        hidden = self.layers["ring"](hidden).relu_()
        for name in fitted_cue.RADIAL_LAYERS:
            hidden = self.layers[name](torch.cat([hidden[:, :-1], hidden[:, 1:]], dim=2)).relu_()
        hidden = self.layers["mix"](torch.cat([hidden, geometry.to(hidden.dtype)], dim=2)).relu_()
        outputs = self.scores(hidden).float()  # (N, pairs, 4)
        logits = torch.cat([self.tiny(hidden[:, 0]).float(), outputs[..., :2].flatten(1)], dim=1)
        pair_of_candidate = (torch.arange(logits.shape[1]) - fitted_cue.TINY_CANDIDATES).clamp(min=0) // 2
        return logits, outputs[:, pair_of_candidate, 2:]

    def exported(self):
        """Weights for raw colours, with each bias folded into a floor, as `fitted_cue` wants them."""
        arrays = {}
        # What the true input of a layer has over the input that `fitted_cue` gives it.
        excess = np.tile(-COLOUR_MEAN, fitted_cue.EDGE_WINDOW**2)
        for name, layer in self.layers.items():
            weight = layer.weight.detach().numpy()
            if name == "edges":
                weight = weight / np.tile(COLOUR_SPREAD, fitted_cue.EDGE_WINDOW**2)
            elif name == "ring":
                weight = weight.reshape(WIDTH, -1, EDGE_FILTERS).transpose(0, 2, 1).reshape(WIDTH, -1)
                excess = excess.repeat(fitted_cue.SECTORS)
            elif name == "mix":
                excess = np.append(excess, np.zeros(3))
            else:
                excess = np.tile(excess, 2)
            arrays[name] = np.ascontiguousarray(weight, np.float16)
            excess = layer.bias.detach().numpy() + arrays[name] @ excess
            arrays[f"{name}_floor"] = -excess[:, None].astype(np.float32)
        for name, layer in (("scores", self.scores), ("tiny", self.tiny)):
            arrays[name] = layer.weight.detach().numpy()
            bias = layer.bias.detach().numpy() + arrays[name] @ excess
            arrays[f"{name}_bias"] = bias[:, None].astype(np.float32)
        return arrays


def mirror_and_tilt(stored, targets):
    """Mirror, tilt and swap the chroma of some of a random batch, in place."""
    stored[::2] = stored[::2, :, ::-1]
    targets[::2, 1] *= -1
    for start, sectors in enumerate((1, -1)):
        tilted = slice(start, None, 7)
        stored[tilted] = np.roll(stored[tilted], sectors, axis=2)
        steps = (targets[tilted, 1] + 1j * targets[tilted, 2]) * np.exp(2j * np.pi * sectors / rings.ANGLES)
        targets[tilted, 1] = steps.real
        targets[tilted, 2] = steps.imag
    stored[::11] = stored[::11][..., [0, 2, 1]]


def batch_loss(model, group, candidates, rng):
    rows = rng.integers(len(group[0]), size=BATCH)
    stored, log_gaps, targets = (array[rows] for array in group)
    mirror_and_tilt(stored, targets)
    colours = fitting.colour_jitter(stored, rng, grey_share=0.2, negative_share=0.04)
    pairs = (candidates - fitted_cue.TINY_CANDIDATES) // 2
    geometry = torch.from_numpy(fitted_cue.geometry(log_gaps.T, pairs)).permute(2, 0, 1)
    with torch.autocast("cpu", torch.bfloat16):
        logits, steps_xy = model(colours, geometry)
    targets = torch.from_numpy(targets).float()
    # Sharing the truth between its two candidates makes the mean of the output finer than their step.
    shares = (1 - (torch.arange(candidates) - targets[:, :1].clamp(0, candidates - 1)).abs()).relu()
    cross_entropy = -(shares * logits.log_softmax(dim=1)).sum(dim=1)
    centre_error = (shares * (steps_xy - targets[:, None, 1:3]).abs().sum(dim=2)).sum(dim=1)
    return (cross_entropy + CENTRE_LOSS_WEIGHT * targets[:, 3] * centre_error).mean()


def fit(groups, steps=STEPS):
    fitting.make_repeatable()
    rng = np.random.default_rng(0)
    model = TrainableCue()
    group_sizes = np.array([len(group[0]) for group in groups.values()])
    print(f"{group_sizes.sum():,} examples", flush=True)

    def random_batch_loss():
        candidates = rng.choice(list(groups), p=group_sizes / group_sizes.sum())
        return batch_loss(model, groups[candidates], candidates, rng)

    matrices = [layer.weight for layer in model.layers.values()]
    return fitting.train(model, matrices, random_batch_loss, steps, learning_rate=0.012, weight_decay=0.02)


def main():
    args = fitting.argument_parser(__doc__).parse_args()
    fitting.make_repeatable()
    photos = boxed_photos.read_photos(args.folder)
    groups = grouped(photo_examples(photos, index) for index in fitting.fitted_indices(photos, args.hold_out))
    np.savez_compressed(args.out or weights_file(fitted_cue.WEIGHTS), **fit(groups).exported())


if __name__ == "__main__":
    main()
