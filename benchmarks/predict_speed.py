"""Time `cli predict` as users run it: the ready model against csrnet, whole command, on one core.

    python benchmarks/predict_speed.py FOLDER [--run RUN] [--photos 50]

It takes the first photos of FOLDER, such as ShanghaiTech A's test photos. csrnet has random weights, which
take as long as trained ones. sizenet is timed against mbttbf-scfb in the same way, on ten photos. Then it
counts frames of 640 x 480 from a video made of the photos, in the precision that `predict` chooses and in
float32. The rate is given for the whole command, and without its start, which is the time for one frame.
It needs an idle Linux machine, and up to ten minutes.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av

from gtbuild.images import list_images, load_photo, read_shape, resize
from gtbuild_models.engine.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from gtbuild_models.engine.device import pick_device
from gtbuild_models.engine.run_folder import model_files
from gtbuild_models.networks import create_network

FRAME_HW = (480, 640)
FRAMES = 200
PHOTOS_FOR_LARGE_NETWORKS = 10


def predict_seconds(*words: object) -> float:
    command = [sys.executable, "-m", "gtbuild_cli.training", "predict", "--device", "cpu", *map(str, words)]
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return time.perf_counter() - start


def write_video(path: Path, photos: list[Path], frames: int) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = FRAME_HW
        for number in range(frames):
            rgb = resize(load_photo(photos[number * len(photos) // frames]).rgb, FRAME_HW)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def untrained_model(network: str, saved: Checkpoint, scratch: Path) -> Path:
    path = scratch / f"{network}.safetensors"
    header = saved.header | {"settings": saved.header["settings"] | {"model": network, "recipe": {}}}
    save_checkpoint(path, Checkpoint(header, {"model": create_network(network).state_dict()}))
    return path


def compare_large_networks(saved: Checkpoint, photos: list[Path], scratch: Path) -> None:
    own_s = predict_seconds(untrained_model("sizenet", saved, scratch), *photos)
    mbttbf_s = predict_seconds(untrained_model("mbttbf-scfb", saved, scratch), *photos)
    print(
        f"{len(photos)} photos: sizenet {own_s:.1f} s, mbttbf-scfb {mbttbf_s:.1f} s, "
        f"{mbttbf_s / own_s:.1f} x (goal: 2)"
    )


def compare_with_csrnet(run: Path, saved: Checkpoint, photos: list[Path], scratch: Path) -> None:
    folder = scratch / "photos"
    folder.mkdir()
    for number, photo in enumerate(photos):
        shutil.copy(photo, folder / f"{number}{photo.suffix}")
    csrnet = untrained_model("csrnet", saved, scratch)
    predict_seconds(run, photos[0])  # Fills the disk cache.
    print(f"One photo: {predict_seconds(run, photos[0]):.1f} s")
    own_s = predict_seconds(run, folder)
    csrnet_s = predict_seconds(csrnet, folder)
    megapixels = sum(height * width for height, width in map(read_shape, photos)) / 1e6
    print(
        f"{len(photos)} photos, {megapixels:.0f} megapixels: {run} {own_s:.1f} s, csrnet {csrnet_s:.1f} s, "
        f"{csrnet_s / own_s:.1f} x (goal: 8)"
    )


def print_frame_rates(saved: Checkpoint, photos: list[Path], frames: int, scratch: Path) -> None:
    video = write_video(scratch / "clip.mp4", photos, frames)
    model = scratch / "model.safetensors"
    for fp32 in (False, True):
        save_checkpoint(model, Checkpoint(saved.header | {"fp32": fp32}, saved.groups))
        start_s = predict_seconds(model, video, "--every", 1e6)
        whole_s = predict_seconds(model, video)
        print(
            f"{frames} frames of 640 x 480 on {pick_device('cpu', fp32)}: {frames / whole_s:.1f} a second, "
            f"{(frames - 1) / (whole_s - start_s):.1f} without the start (goal: 8)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run", type=Path, default=Path("pretrained"))
    parser.add_argument("--photos", type=int, default=50)
    parser.add_argument("--frames", type=int, default=FRAMES)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    photos = list_images(options.folder)[: options.photos]
    saved = load_checkpoint(model_files(options.run)[0])
    with tempfile.TemporaryDirectory() as scratch:
        compare_with_csrnet(options.run, saved, photos, Path(scratch))
        compare_large_networks(saved, photos[:PHOTOS_FOR_LARGE_NETWORKS], Path(scratch))
        print_frame_rates(saved, photos, options.frames, Path(scratch))


if __name__ == "__main__":
    main()
