"""Drawn people who walk over a square, as tables with the columns frame, view, id, x, y and true person."""

import numpy as np

from gtbuild.demo.square import SHAPE_HW, SQUARE_M, place_cameras
from gtbuild.points import inside

FRAME, VIEW, ID, X, Y, PERSON = range(6)


def walk(seed, people=20, frames=60, cameras=2):
    """People differ in height, some stand still, and clicks are a pixel off."""
    random = np.random.default_rng(seed)
    rig = place_cameras(random, cameras)
    place = random.uniform(-0.35, 0.35, (people, 2)) * SQUARE_M
    heading = random.uniform(0, 2 * np.pi, people)
    speed = random.uniform(0.1, 0.3, people) * (np.arange(people) % 7 < 6)
    height = random.normal(1.65, 0.07, people)
    rows = []
    for frame in range(frames):
        heading += random.normal(0, 0.15, people)
        place += speed[:, None] * np.column_stack([np.cos(heading), np.sin(heading)])
        for view, camera in enumerate(rig):
            pixels = camera.project(np.column_stack([place, height]))[0] + random.normal(0, 1, (people, 2))
            rows += [(frame, view, n, *pixels[n], n) for n in np.flatnonzero(inside(pixels, SHAPE_HW))]
    return np.array(rows)


def numbered_separately(table, restart_every=None):
    """Each camera counts from 1 in an order of its own, and may give new ids every few frames."""
    table = table.copy()
    for view in np.unique(table[:, VIEW]).astype(int):
        rows = table[:, VIEW] == view
        person = table[rows, PERSON].astype(int)
        restarts = (table[rows, FRAME] + person * (view + 2)) // restart_every if restart_every else 0
        tracks, track = np.unique(person + 1000 * restarts, return_inverse=True)
        table[rows, ID] = 1 + np.random.default_rng(view).permutation(len(tracks))[track]
    return table


def with_stranger(table, seed):
    """Add a last camera that films other people somewhere else."""
    other = walk(seed, frames=int(table[:, FRAME].max()) + 1, cameras=1)
    other[:, VIEW] = table[:, VIEW].max() + 1
    other[:, [ID, PERSON]] += 500
    both = np.concatenate([table, other])
    return both[np.argsort(both[:, FRAME], kind="stable")]


def scene_counts(table):
    return np.bincount(np.unique(table[:, [FRAME, PERSON]], axis=0)[:, 0].astype(int))


def as_csv(table):
    rows = (f"{frame:.0f},{view:.0f},{id:.0f},{x:.2f},{y:.2f}\n" for frame, view, id, x, y, _ in table)
    return "frame,view,person,x,y\n" + "".join(rows)
