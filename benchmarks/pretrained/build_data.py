"""Build the sets of shards that the ready model is trained on. docs/pretrained.md has the whole recipe.

    python benchmarks/pretrained/build_data.py DATA OUT

DATA holds ShanghaiTech/part_A_final, ShanghaiTech/part_B and head-boxes/fit. OUT gets the shards
`a`, `b`, `boxes`, `heads` and `nobody`, and `held-out-b`, which is only for scoring.
"""

import csv
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from skimage import data as skimage_data

import gtbuild

B_TRAINING_PHOTOS = 400
HELD_OUT_B = range(5, B_TRAINING_PHOTOS + 1, 5)
# Photos with face boxes leave out the people who face away, so the second stage does without them.
BOXED_SETS = {"boxes": ("heads", "faces"), "heads": ("heads",)}
# scikit-image's sample photos that show no person. The second list is only for scoring.
NOBODY = (
    *("cell", "checkerboard", "chelsea", "clock", "coins", "colorwheel", "grass", "gravel"),
    *("hubble_deep_field", "immunohistochemistry", "microaneurysms", "moon", "retina", "text"),
)
HELD_OUT_NOBODY = ("brick", "coffee", "page", "rocket")
VARIANTS_PER_PHOTO = 6
DRAWN_FRAMES = 90
EMPTY_REGIONS_PER_SET = 50
SIDE_PX = 320
CLEARANCE_PX = 40  # Between an empty region and the nearest head.


def scale_maps(dataset: str, root: Path, out: Path, *options: str) -> None:
    """The trainer draws its own maps, so the stored ones can be coarse."""
    command = [str(Path(sys.executable).with_name("gtbuild")), "scale-maps", "--dataset", dataset]
    common = ["--root", str(root), "--out", str(out), "--stride", "64", "--max-long-side", "2048"]
    subprocess.run([*command, *common, *options], check=True)


def sample_photo(name: str) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    pixels = getattr(skimage_data, name)()
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def sample_photo_parts(random: np.random.Generator) -> Iterator[np.ndarray]:
    for name in NOBODY:
        rgb = sample_photo(name)
        for _ in range(VARIANTS_PER_PHOTO):
            side = int(min(rgb.shape[:2]) * random.uniform(0.4, 1))
            top, left = random.integers(np.array(rgb.shape[:2]) - side + 1)
            part = np.rot90(rgb[top : top + side, left : left + side], random.integers(4))
            yield cv2.resize(
                part[..., random.permutation(3)], (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA
            )


def flat_and_noisy_frames(random: np.random.Generator) -> Iterator[np.ndarray]:
    """Black, white and coloured frames. Most have noise, in grey or colour, and fine or coarse."""
    for _ in range(DRAWN_FRAMES):
        level = [np.zeros(3), np.full(3, 255), np.full(3, 128), random.uniform(0, 255, 3)][random.integers(4)]
        grains = SIDE_PX // random.choice([1, 1, 1, 2, 4, 8])
        noise = random.standard_normal((grains, grains, random.choice([1, 3])), np.float32)
        noise = np.atleast_3d(cv2.resize(noise, (SIDE_PX, SIDE_PX)))
        yield (level + random.choice([0, 5, 30, 75, 75]) * noise).clip(0, 255).astype(np.uint8)


def empty_regions(shards: Path, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Squares without a head from training photos, at most one from each."""
    samples = gtbuild.open_shards(shards, "train")
    found = 0
    for index in random.permutation(len(samples)):
        sample = samples[index]
        room_xy = np.array(sample.shape_hw[::-1]) - SIDE_PX
        corners_xy = (random.random((50, 2)) * room_xy).astype(int)
        distances = np.abs(sample.points_xy - (corners_xy[:, None] + SIDE_PX / 2)).max(axis=2)
        is_empty = distances.min(axis=1) > SIDE_PX / 2 + CLEARANCE_PX
        if room_xy.min() >= 0 and is_empty.any() and found < EMPTY_REGIONS_PER_SET:
            left, top = corners_xy[is_empty][0]
            found += 1
            yield sample.image[top : top + SIDE_PX, left : left + SIDE_PX]


def write_nobody(folder: Path, pictures: list[np.ndarray]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["image,x,y"]
    for number, rgb in enumerate(pictures):
        name = f"nobody_{number:03}.jpg"
        cv2.imwrite(str(folder / name), rgb[..., ::-1])
        rows.append(f"{name},,")
    (folder / "heads.csv").write_text("\n".join(rows))


def write_boxes(source: Path, target: Path, kinds: tuple[str, ...]) -> None:
    """The boxes of these kinds, as one class."""
    with source.open(newline="") as boxes, target.open("w", newline="") as out:
        writer = csv.DictWriter(out, ["image", "x0", "y0", "x1", "y1"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row for row in csv.DictReader(boxes) if row["kind"] in kinds)


def excluding(numbers: list[int]) -> list[str]:
    return [f"--exclude=train_data/images/IMG_{number}.jpg" for number in numbers]


def main(data: Path, out: Path) -> None:
    part_b = data / "ShanghaiTech/part_B"
    trained_b = [number for number in range(1, B_TRAINING_PHOTOS + 1) if number not in HELD_OUT_B]
    scale_maps("shanghaiA", data / "ShanghaiTech/part_A_final", out / "a")
    scale_maps("shanghaiB", part_b, out / "b", *excluding(list(HELD_OUT_B)))
    scale_maps("shanghaiB", part_b, out / "held-out-b", *excluding(trained_b))

    for name, kinds in BOXED_SETS.items():
        write_boxes(data / "head-boxes/fit/boxes.csv", out / f"{name}.csv", kinds)
        own_data = ["--test-share", "0", "--labels", str(out / f"{name}.csv"), "--boxes", "heads"]
        scale_maps("custom", data / "head-boxes/fit", out / name, *own_data, "--unlabelled", "skip")

    random = np.random.default_rng(0)
    pictures = [*sample_photo_parts(random), *flat_and_noisy_frames(random)]
    pictures += [*empty_regions(out / "a", random), *empty_regions(out / "b", random)]
    write_nobody(out / "nobody-photos", pictures)
    scale_maps("custom", out / "nobody-photos", out / "nobody", "--test-share", "0", "--unlabelled", "empty")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
