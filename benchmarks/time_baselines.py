#!/usr/bin/env python
"""Time the yardsticks for `gtbuild scale-maps` on one core, over a ShanghaiTech part.

    time_baselines.py DATA/ShanghaiTech/part_A_final [--every 10] [NAME ...]

decode        Decoding the JPEGs and nothing else: the floor for any method that looks at the image.
kernel-table  The fastest public recipe: neighbour-distance sigmas, a table of ready kernels, and
              one uncompressed full-size HDF5 file per image.
plain-mrf     The paper's three steps as straightforward library calls, writing nothing.

With --every N, one image in N is run and the time is scaled up to all of them.
"""

import argparse
import tempfile
import time
from functools import cache
from pathlib import Path

import cv2
import h5py
import numpy as np
from PIL import Image
from scipy import io, ndimage
from scipy.spatial import KDTree
from skimage.segmentation import slic, watershed


def head_pixels(path, width, height):
    labels = next(path.parent.parent.glob(f"ground?truth/GT_{path.stem}.mat"))
    points = io.loadmat(labels)["image_info"][0, 0][0, 0]["location"].astype(int)
    return points[((points >= 0) & (points < (width, height))).all(axis=1)]


def spacing(points):
    return np.maximum(KDTree(points).query(points, 4)[0][:, 1:].mean(axis=1), 1)


def decode(path, out):
    cv2.imread(str(path))


@cache
def kernel(fortieths):
    line = cv2.getGaussianKernel(2 * -(-fortieths // 10) + 1, fortieths / 40)
    return line @ line.T


def kernel_table(path, out):
    width, height = Image.open(path).size
    points = head_pixels(path, width, height)
    density = np.zeros((height, width), np.float32)
    for (x, y), sigma in zip(points.tolist(), np.clip(0.3 * spacing(points), 2, 20).tolist()):
        blob = kernel(round(40 * sigma))
        r = len(blob) // 2
        window = density[max(y - r, 0) : y + r + 1, max(x - r, 0) : x + r + 1]
        window += blob[max(r - y, 0) :, max(r - x, 0) :][: window.shape[0], : window.shape[1]]
    with h5py.File(out / f"{path.parts[-3]}_{path.stem}.h5", "w") as file:
        file["density"] = density


def plain_mrf(path, out):
    import gco

    lab = cv2.cvtColor(cv2.imread(str(path)).astype(np.float32) / 255, cv2.COLOR_BGR2Lab)
    height, width = lab.shape[:2]
    points = head_pixels(path, width, height)
    radius = spacing(points) / 4
    heads = len(points)
    count = int(height * width / np.clip(np.median(radius) / 2, 3, 24) ** 2)
    superpixel = slic(lab, count, compactness=0.15, max_num_iter=5, convert2lab=False)
    markers = np.zeros((height, width), int)
    markers[points[:, 1], points[:, 0]] = np.arange(1, heads + 1)
    distance = ndimage.distance_transform_edt(markers == 0)
    keys, node = np.unique(superpixel * heads + watershed(distance, markers) - 1, return_inverse=True)
    node = node.reshape(height, width)
    head = keys % heads
    area = np.bincount(node.ravel())
    *colour, reach = (np.bincount(node.ravel(), v.ravel()) / area for v in (*cv2.split(lab), distance))
    colour = np.stack(colour, axis=1)
    a = np.concatenate([node[:, 1:].ravel(), node[1:].ravel()])
    b = np.concatenate([node[:, :-1].ravel(), node[:-1].ravel()])
    pairs = np.unique((np.minimum(a, b) * len(keys) + np.maximum(a, b))[a != b])
    edges = np.stack(np.divmod(pairs, len(keys)), axis=1)
    weights = np.exp(-np.square(colour[edges[:, 0]] - colour[edges[:, 1]]).sum(axis=1) / 200)
    unlike = np.linalg.norm(colour - lab[points[:, 1], points[:, 0]][head], axis=1)
    cost = np.clip(np.log(reach / radius[head] + 0.05) + (unlike - 22) / 15, -5, 5)
    unary = np.stack([np.maximum(-cost, 0), np.maximum(cost, 0)], axis=1)
    is_head = gco.cut_general_graph(edges, weights / 2, unary, 1 - np.eye(2))
    return np.sqrt(np.bincount(head, area * is_head, heads))


BASELINES = {"decode": decode, "kernel-table": kernel_table, "plain-mrf": plain_mrf}


def seconds(name, root, every=1):
    cv2.setNumThreads(1)
    paths = sorted(root.glob("*/images/*.jpg"))
    sample = paths[::every]
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        for path in sample:
            BASELINES[name](path, Path(out))
        return (time.perf_counter() - start) * len(paths) / len(sample)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("root", type=Path)
    parser.add_argument("names", nargs="*", default=list(BASELINES))
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_intermixed_args()
    for name in args.names:
        print(f"{name:13} {seconds(name, args.root, args.every):8.1f} s")
