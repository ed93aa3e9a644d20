"""Mall: numbered frames of one fixed camera, and one MATLAB file with the heads of them all."""

from gtbuild.errors import GtbuildError, blaming
from gtbuild.manifest import Manifest
from gtbuild.readers import layout
from gtbuild.readers.single_view.matlab import frames_of
from gtbuild.readers.single_view.matlab_file import load_variables
from gtbuild.records import NO_LABELS, NO_PHOTO, Labels, PhotoSource, Skipped


def find_mall_frames(
    manifest: Manifest, images: list[layout.Found], label_file: str, skipped: Skipped
) -> list[PhotoSource]:
    """Return the frames in the order of time. Their ids are their numbers, counted from 1."""
    with blaming(label_file, "Mall's labels"):
        frames = frames_of(load_variables(label_file))
        if frames is None:
            raise GtbuildError("has no cell array `frame` of structs with `loc`; get the release's file")
    numbered = {}
    for image in images:
        _, identifier = image.key
        if identifier.isdecimal() and 1 <= int(identifier) <= len(frames):
            numbered[int(identifier)] = image
        else:
            skipped.add(NO_LABELS, image.name)
    photos = []
    for number, points_xy in enumerate(frames, 1):
        if number not in numbered:
            skipped.add(NO_PHOTO, f"frame {number}")
            continue
        image = numbered[number]
        split = "test" if 0 < manifest.first_test_frame <= number else "train"
        labels = Labels(points_xy)
        photos.append(PhotoSource(image.name, split, image.path, label_file, labels, sequence=manifest.name))
    return photos
