"""Photos with boxed heads, and the altered copies of them that the fitting scripts and benchmarks use.

The boxed photos show sparse scenes. Dense crowds are imitated by shrinking them and pasting heads in.
"""

import csv
from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from gtbuild.points import inside

# A face box is tighter than a box around the same head: a fit on heads alone reads 1.5 on faces.
HEAD_PER_BOX = {"heads": 1.0, "faces": 1.5}
# A giant is a head close to the camera, this many times the size of the crowd behind it.
GIANT_RATIOS = (2.5, 7.0)
MIN_DONOR_PX = 50


class BoxedPhoto(NamedTuple):
    image: np.ndarray  # (H, W, 3) RGB
    corners: np.ndarray  # (N, 4): x0, y0, x1, y1
    kind: str  # "heads" or "faces"

    @property
    def centres_xy(self):
        return (self.corners[:, :2] + self.corners[:, 2:]) / 2

    @property
    def sides_xy(self):
        return self.corners[:, 2:] - self.corners[:, :2]

    @property
    def head_sizes(self):
        return np.sqrt(self.sides_xy.prod(axis=1)) * HEAD_PER_BOX[self.kind]


def read_photos(folder):
    """The folder holds the photos and a boxes.csv with the columns image, kind, x0, y0, x1, y1."""
    boxes = defaultdict(list)
    with open(folder / "boxes.csv", newline="") as file:
        for row in csv.DictReader(file):
            boxes[row["image"], row["kind"]].append([float(row[k]) for k in ("x0", "y0", "x1", "y1")])
    photos = []
    for (name, kind), corners in boxes.items():
        image_bgr = cv2.imread(str(folder / name), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        photos.append(BoxedPhoto(cv2.cvtColor(image_bgr, cv2.COLOR_BGR2RGB), np.array(corners), kind))
    return photos


def is_held_out(index):
    """One photo in five, in runs: photos with neighbouring names often show the same room."""
    return index // 7 % 5 == 2


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def resized(photo, zoom_xy):
    old_wh = np.array(photo.image.shape[1::-1])
    new_wh = np.maximum(np.rint(old_wh * zoom_xy), 8).astype(int)
    interpolation = cv2.INTER_AREA if new_wh[0] < old_wh[0] else cv2.INTER_LINEAR
    image = cv2.resize(photo.image, new_wh.tolist(), interpolation=interpolation)
    return BoxedPhoto(image, photo.corners * np.tile(new_wh / old_wh, 2), photo.kind)


def shrunk_to(photo, head_px):
    """The photo, shrunk if its median head is larger than `head_px`."""
    return resized(photo, min(head_px / np.median(photo.head_sizes), 1))


def degraded(photo, head_px, rng):
    """The photo at another size and quality: crowd photos are small, soft or oversharpened JPEGs."""
    zoom = min(head_px / np.median(photo.head_sizes), rng.uniform(0.8, 1.3))
    photo = resized(photo, zoom * np.exp(rng.normal(0, 0.06, 2)))
    image = photo.image
    if rng.random() < 0.4:
        soft = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.5, 1.2))
        sharpness = rng.uniform(0, 2)
        image = cv2.addWeighted(image, sharpness, soft, 1 - sharpness, 0)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    photo = photo._replace(image=image)
    if rng.random() < 0.2:
        photo = resized(photo, min(log_uniform(rng, 1.2, 5), 1200 / max(image.shape)))
    return photo


def clicks(photo, rng):
    """(N, 2) points that miss the boxes' centres as a person's clicks do."""
    miss = rng.normal(0, rng.uniform(0.06, 0.15), (len(photo.corners), 2))
    if rng.random() < 0.12:  # Some people click on the hair.
        miss[:, 1] = np.maximum(miss[:, 1] - rng.uniform(0, 0.3, len(miss)), -0.5)
    last_xy = np.array(photo.image.shape[1::-1]) - 0.01
    return np.clip(photo.centres_xy + miss * photo.sides_xy, 0, last_xy)


def packed(photo, rng, closest=(0.5, 0.9)):
    """The photo with copies of its own heads pasted among them, at least `closest` head sizes apart."""
    centres_xy = photo.centres_xy
    sizes_px = photo.head_sizes
    places_xy = list(centres_xy)
    sources = [(index, 1.0) for index in range(len(centres_xy))]
    min_gap = rng.uniform(*closest)
    for host in rng.integers(len(centres_xy), size=min(6 * len(centres_xy), 400)):
        place_xy = centres_xy[host] + rng.normal(0, (1.1, 0.8)) * sizes_px[host]
        is_free = np.linalg.norm(places_xy - place_xy, axis=1).min() > min_gap * sizes_px[host]
        if is_free and inside(place_xy[None], photo.image.shape[:2])[0]:
            # A donor of about the host's size is about as sharp.
            donor = np.abs(np.log(sizes_px / sizes_px[host]) + rng.normal(0, 0.25, len(sizes_px))).argmin()
            places_xy.append(place_xy)
            sources.append((donor, sizes_px[host] / sizes_px[donor] * np.exp(rng.normal(0, 0.07))))
    canvas = photo.image.copy()
    corners = []
    for head in np.argsort(np.array(places_xy)[:, 1]):  # Lower heads are in front.
        donor, zoom = sources[head]
        sides_xy = photo.sides_xy[donor] * zoom
        head_sides_xy = sides_xy * HEAD_PER_BOX[photo.kind]
        paste(canvas, places_xy[head], photo.image, centres_xy[donor], head_sides_xy, zoom)
        corners.append([*places_xy[head] - sides_xy / 2, *places_xy[head] + sides_xy / 2])
    return BoxedPhoto(canvas, np.array(corners), photo.kind)


def donor_heads(photos):
    """(photo, row) of each head that is sharp enough to be a giant."""
    return [
        (photo, row)
        for photo in photos
        if photo.kind == "heads"
        for row in np.flatnonzero(photo.head_sizes > MIN_DONOR_PX)
    ]


def with_giants(photo, donors, rng, count=3):
    """Paste large heads and shoulders in front of a crowd. Return the photo and which heads are giants.

    The heads that a giant hides lose their boxes, as nobody would click them.
    """
    canvas = photo.image.copy()
    corners = photo.corners
    is_giant = np.zeros(len(corners), bool)
    for host in rng.integers(len(corners), size=count):
        place_xy = photo.centres_xy[host]
        size_px = min(np.median(photo.head_sizes) * log_uniform(rng, *GIANT_RATIOS), min(canvas.shape[:2]))
        centres_xy = (corners[:, :2] + corners[:, 2:]) / 2
        if (np.linalg.norm(centres_xy[is_giant] - place_xy, axis=1) < 2 * size_px).any():
            continue
        source, row = donors[rng.integers(len(donors))]
        source = resized(source, size_px / source.head_sizes[row])
        sides_xy = source.sides_xy[row]
        hidden = np.zeros(len(corners), bool)
        shoulders = (np.array([0, 1.2 * size_px]), np.array([1.9, 1.7]) * size_px)
        for offset_xy, axes_xy in (shoulders, (np.zeros(2), sides_xy)):
            paste(canvas, place_xy + offset_xy, source.image, source.centres_xy[row] + offset_xy, axes_xy, 1)
            hidden |= np.linalg.norm((centres_xy - place_xy - offset_xy) / axes_xy, axis=1) < 0.53
        half_box_xy = sides_xy / HEAD_PER_BOX[photo.kind] / 2
        corners = np.vstack([corners[~hidden], [*place_xy - half_box_xy, *place_xy + half_box_xy]])
        is_giant = np.append(is_giant[~hidden], True)
    return BoxedPhoto(canvas, corners, photo.kind), is_giant


def paste(canvas, place_xy, source, from_xy, sides_xy, zoom):
    """Blend a soft-edged ellipse of `source` into `canvas`."""
    left, top = np.maximum(place_xy - 0.6 * sides_xy, 0).astype(int)
    right, bottom = (place_xy + 0.6 * sides_xy).astype(int) + 1
    window = canvas[top:bottom, left:right]
    if window.size:
        y, x = np.indices(window.shape[:2]) + (np.array([top, left]) + 0.5 - place_xy[::-1])[:, None, None]
        maps = np.float32([x / zoom + from_xy[0] - 0.5, y / zoom + from_xy[1] - 0.5])
        cutting = cv2.remap(source, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        cover = np.clip((0.56 - np.hypot(x / sides_xy[0], y / sides_xy[1])) / 0.12, 0, 1)[..., None]
        window[:] = np.rint(cover * cutting + (1 - cover) * window)
