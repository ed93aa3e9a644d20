"""What the two fitting scripts share: their options, colour changes and training loop. Needs torch."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch
from boxed_photos import is_held_out

from gtbuild.scale.network import COLOUR_MEAN, COLOUR_SPREAD

# Examples are stored as int8: luma and the two chroma differences, less this.
STORED_OFFSET = np.array([128, 0, 0])
REPORTS = 10


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("folder", type=Path, help="photos and their boxes.csv")
    parser.add_argument("--out", type=Path, help="by default, the file that gtbuild loads")
    parser.add_argument("--hold-out", action="store_true", help="leave out a fifth, to judge choices on")
    return parser


def fitted_indices(photos, hold_out):
    return [index for index in range(len(photos)) if not (hold_out and is_held_out(index))]


def make_repeatable():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


def stored_colours(colours):
    """(..., 3, N) float colours as (N, ..., 3) int8."""
    rounded = np.rint(colours - STORED_OFFSET[:, None].astype(np.float32)).clip(-128, 127)
    return np.ascontiguousarray(np.moveaxis(rounded.astype(np.int8), -1, 0))


def colour_jitter(stored, rng, grey_share, negative_share):
    """Normalise (N, rows, columns, 3) stored colours, under another light for each head."""
    heads, _, columns, _ = stored.shape
    contrast = np.exp(rng.normal(0, 0.3, heads)) * np.where(rng.random(heads) < negative_share, -1, 1)
    saturation = np.exp(rng.normal(0, 0.35, heads)) * (rng.random(heads) > grey_share)
    gains = contrast[:, None] * np.column_stack([np.ones(heads), saturation, saturation]) / COLOUR_SPREAD
    shifts = rng.normal(0, 0.4, (heads, 3)) * np.column_stack([np.ones(heads), *[saturation / 2] * 2])
    shifts += gains * (STORED_OFFSET - COLOUR_MEAN)
    # Tiled along a row, so that torch's inner loop is long.
    row_gains = torch.from_numpy(np.tile(gains, columns)[:, None]).float()
    row_shifts = torch.from_numpy(np.tile(shifts, columns)[:, None]).float()
    return torch.addcmul(row_shifts, torch.from_numpy(stored).flatten(2).float(), row_gains).view(
        stored.shape
    )


def train(model, matrices, batch_loss, steps, learning_rate, weight_decay):
    """Minimise `batch_loss()`: Muon moves the hidden layers' `matrices`, and Adam the rest."""
    others = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
    optimisers = [
        torch.optim.Muon(matrices, learning_rate, weight_decay=weight_decay),
        torch.optim.Adam(others, learning_rate / 3),
    ]
    schedules = [torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.01, steps) for optimiser in optimisers]
    losses = []
    for step in range(1, steps + 1):
        loss = batch_loss()
        model.zero_grad()
        loss.backward()
        for stepper in (*optimisers, *schedules):
            stepper.step()
        losses.append(loss.item())
        if len(losses) >= steps / REPORTS:
            print(f"step {step}  loss {np.mean(losses):.3f}", flush=True)
            losses.clear()
    return model
