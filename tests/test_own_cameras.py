"""A user's own cameras: a file of tracks for each, videos in place of photos, and masks."""

import numpy as np
import pytest
from helpers import refused, run, write
from PIL import Image
from video_files import number_in, numbered_picture, write_video
from walkers import FRAME, ID, VIEW, X, numbered_separately, scene_counts, walk

from gtbuild import open_shards

FRAMES = 6
ZOOM = 8  # Pictures are 80 px wide, and are stored 640 px wide.
PICTURES_APART = 100  # The picture of camera c in frame t spells 100 c + t.


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def command(root, *more):
    places = ("--root", root, "--out", root.parent / "out")
    return ("homographies", "--dataset", "custom", *places, "--workers", 1, *more)


def build(root, *more):
    output = " ".join(run(*command(root, *more)).split())
    return output, open_shards(root.parent / "out")


def heads_at(camera, frame):
    """Six people who walk to the right. Each camera sees them 10 px further right than the one before."""
    return np.random.default_rng(0).integers(8, 32, (6, 2)) + np.array([10.0 * camera + frame, 0])


def rows_of(camera, frames=range(FRAMES)):
    return [(t, n + 1, x, y) for t in frames for n, (x, y) in enumerate(heads_at(camera, t))]


def as_mot(rows, first=1, tail="0.91,-1,-1,-1"):
    """Boxes of whole people, 15 px tall, so that a head is 2 px tall and its centre 1 px from the top."""
    return "".join(f"{t + first:.0f},{n:.0f},{x - 2},{y - 1},4,15,{tail}\n" for t, n, x, y in rows)


def as_table(rows, first=0):
    lines = (f"{t + first},{n},{x - 2},{y - 1},{x + 2},{y + 14}\n" for t, n, x, y in rows)
    return "frame,track_id,x1,y1,x2,y2\n" + "".join(lines)


def as_cvat(rows, frames=FRAMES, width=80):
    size = f"<original_size><width>{width}</width><height>48</height></original_size>"
    text = f"<annotations><meta><task><size>{frames}</size>{size}</task></meta>"
    for person in sorted({row[1] for row in rows}):
        text += f'<track id="{person}" label="person">'
        for t, _, x, y in (row for row in rows if row[1] == person):
            text += f'<box frame="{t}" outside="0" xtl="{x - 2}" ytl="{y - 1}" xbr="{x + 2}" ybr="{y + 14}"/>'
        text += "</track>"
    return text + "</annotations>"


def write_cameras(root, labels="cam{}.txt", text=as_mot, pictures="cam{}.mp4", first_photo=1):
    for camera in (1, 2):
        if labels:
            write(root / labels.format(camera), text(rows_of(camera)))
        if "{1" not in pictures:
            write_video(root / pictures.format(camera), FRAMES, first=PICTURES_APART * camera)
            continue
        for frame in range(FRAMES):
            picture = Image.fromarray(numbered_picture(PICTURES_APART * camera + frame))
            write(root / pictures.format(camera, frame + first_photo), picture)


def assert_right(frames, times=range(FRAMES)):
    """Each view has its own camera's picture and heads, of the same moment."""
    assert len(frames) == len(times)
    for frame, time in zip(frames, times, strict=True):
        assert frame.count == 6
        for camera, view in enumerate(frame.views, 1):
            assert number_in(view.image) == PICTURES_APART * camera + time
            np.testing.assert_allclose(view.points_xy, ZOOM * heads_at(camera, time), atol=1e-3)
    np.testing.assert_allclose(frames[0].homographies[0, 1], [[1, 0, 0.25], [0, 1, 0], [0, 0, 1]], atol=1e-3)


@pytest.mark.parametrize(
    ("labels", "text", "pictures", "first_photo"),
    [
        ("cam{}.txt", as_mot, "cam{}.mp4", None),
        ("tracks/Cam0{}_tracks.txt", lambda rows: as_mot(rows, first=0), "videos/cam{}_2024-01-02.mkv", None),
        ("c00{}/gt/gt.txt", lambda rows: as_mot(rows, tail="1,1,0.8"), "c00{}/vdo.avi", None),
        ("cam{}/gt/gt.txt", as_mot, "cam{0}/img1/{1:06}.jpg", 1),
        ("mot/{}.txt", as_mot, "view{0}/frame_{1:04}.jpg", 0),
        ("cam{}.txt", as_mot, "frames/cam{0}_{1}.png", 1),
        ("cam{}/annotations.xml", as_cvat, "cam{}.mp4", None),
        ("cam{}.xml", as_cvat, "cam{0}/{1:03}.jpg", 1),
        ("cam{}.csv", as_table, "cam{}.mp4", None),
        ("cam{}.csv", lambda rows: as_table(rows, first=1), "cam{}.mp4", None),
        ("cam{}.csv", lambda rows: as_table(rows, first=40), "cam{0}/{1}.jpg", 40),
    ],
)
def test_every_layout_gives_the_same_frames(root, labels, text, pictures, first_photo):
    write_cameras(root, labels, text, pictures, first_photo)
    assert "--boxes people" in refused(*command(root))
    output, frames = build(root, "--boxes", "people")
    assert_right(frames)
    assert "Skipped" not in output


def test_mot_and_cvat_count_frames_from_different_numbers(root):
    write_cameras(root)
    (root / "cam2.txt").unlink()
    write(root / "cam2.xml", as_cvat(rows_of(2)))
    assert_right(build(root, "--boxes", "people", "--class", "*")[1])
    assert "sound" in run("verify", root.parent / "out")


def one_table(first, frames=range(FRAMES), header="frame"):
    lines = (f"{t + first},{c},{n},{x},{y}\n" for c in (1, 2) for t, n, x, y in rows_of(c, frames))
    return f"{header},view,person,x,y\n" + "".join(lines)


@pytest.mark.parametrize(("first", "times"), [(0, range(4)), (1, range(4)), (1, range(2, FRAMES))])
def test_one_table_with_videos(root, first, times):
    write_cameras(root, labels=None)
    write(root / "heads.csv", one_table(first, times))
    output, frames = build(root)
    assert_right(frames, times)
    assert "cam2.mp4, with labels in 4 of 6 frames" in output


def test_a_table_that_may_count_from_0_or_from_1_is_refused_until_a_row_tells(root):
    write_cameras(root, labels=None)
    write(root / "heads.csv", one_table(1, range(2, 5)))
    assert "frame 0 or 1" in refused(*command(root))
    write(root / "heads.csv", one_table(1, range(2, 5)) + "1,1,,,\n")
    assert_right(build(root)[1], range(2, 5))


def test_times_are_no_frame_numbers(root):
    write_cameras(root, labels=None)
    write(root / "heads.csv", one_table(0, header="time"))
    assert "need frame numbers" in refused(*command(root))


def test_every_row_and_file_is_accounted_for(root):
    write_cameras(root, "cam{}/gt/gt.txt", lambda rows: as_mot(rows, tail="1,1,1") + "2,9,5,5,4,15,0,1,1\n")
    with open(root / "cam1/gt/gt.txt", "a") as file:
        file.write("2,10,5,5,4,15,1,3,1\n3,11,200,5,4,15,1,1,1\n")
    write(root / "cam1/det/det.txt", "1,-1,5,5,4,15,0.9,-1,-1,-1\n" * 3)
    write(root / "README.txt", "Two cameras in the yard.\n")
    write_video(root / "cam3.mp4", 2)
    output, frames = build(root, "--boxes", "people", "--class", "pedestrian")
    assert_right(frames)
    assert "2 ignore regions" in output
    assert "1 labels of other classes" in output
    assert "1 points of view cam1 are off its image" in output
    assert "2 files that were not read as labels: cam1/det/det.txt, README.txt" in output
    assert "1 videos that were not used: cam3.mp4" in output


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [([0, 1, 2, 4, 5], [0, 1, 4, 5], [6, 6, 6, 0, 6, 6]), ([0, 2, 4], [0, 4], [6, 6, 6])],
)
def test_a_gap_in_the_tracks_is_empty_only_when_asked_and_every_frame_was_tracked(
    root, first, second, counts
):
    write_cameras(root)
    write(root / "cam1.txt", as_mot(rows_of(1, first)))
    write(root / "cam2.txt", as_mot(rows_of(2, second)))
    output, frames = build(root, "--boxes", "people")
    assert len(frames) == len(second)
    assert "Skipped 1 frames with no rows for a view" in output
    _, frames = build(root, "--boxes", "people", "--unlabelled", "empty", "--overwrite")
    assert [frame.count for frame in frames] == counts


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"cam2.txt": None}, "holds one camera"),
        ({"cam2.mp4": None}, "no photos of view cam2, and no video"),
        ({"cam2.txt": as_mot(rows_of(2, range(8)))}, "has 6 frames, but the labels of camera cam2 need 8"),
        ({"cam2.txt": as_mot([*rows_of(2), (3, -1, 20, 20)])}, "frame 4 has no id"),
        ({"cam2.txt": as_mot([(t, -1, x, y) for t, _, x, y in rows_of(2)])}, "run a tracker"),
        ({"cam2.txt": None, "cam2.xml": as_cvat(rows_of(2), frames=9)}, "was drawn on 9 frames"),
        ({"cam2.txt": None, "cam2.xml": as_cvat(rows_of(2), width=160)}, "drawn on pictures of 160 x 48"),
        ({"cam2.txt": None, "cam2.csv": as_table(rows_of(2))}, "may count frames differently"),
        ({"cam2.xml": as_cvat(rows_of(2))}, "two sets of labels"),
        ({"day2_cam1.txt": as_mot(rows_of(1))}, "several recordings"),
        ({"test/cam3.txt": as_mot(rows_of(1))}, "several recordings"),
    ],
)
def test_doubtful_cameras_are_refused_with_the_cause(root, files, cause):
    write_cameras(root)
    for name, text in files.items():
        if text:
            write(root / name, text)
        else:
            (root / name).unlink()
    assert cause in refused(*command(root, "--boxes", "people", "--class", "*"))


def test_videos_of_different_rates_are_refused(root):
    write_cameras(root)
    write_video(root / "cam2.mp4", FRAMES, ticks=range(0, 3 * FRAMES, 3))
    assert "frames a second" in refused(*command(root, "--boxes", "people"))


def test_masks_go_to_their_cameras_and_leave_heads_out(root):
    write_cameras(root)
    left_half = np.zeros((24, 40), np.uint8)
    left_half[:, :20] = 255
    write(root / "roi/cam1.png", Image.new("L", (80, 48), 255))
    assert "no mask for camera cam2" in refused(*command(root, "--boxes", "people", "--roi", root / "roi"))
    write(root / "roi/Cam02_mask.png", Image.fromarray(left_half))
    output, frames = build(root, "--boxes", "people", "--roi", root / "roi")
    seen = [np.count_nonzero(heads_at(2, time)[:, 0] < 40) for time in range(FRAMES)]
    assert [[view.count for view in frame.views] for frame in frames] == [[6, count] for count in seen]
    assert f"leaves out {36 - sum(seen)} of 36 heads" in output
    assert frames[0].views[1].density.sum() == pytest.approx(seen[0], abs=1e-3)


def test_a_trackers_own_ids_are_refused_and_then_matched(root):
    truth = walk(4, people=14)
    tracked = numbered_separately(truth)
    for view, name in enumerate(("gate", "yard")):
        write(root / f"{name}.txt", as_mot(tracked[tracked[:, VIEW] == view][:, [FRAME, ID, X, X + 1]]))
    options = ("--boxes", "people", "--labels-only", "--photo-size", "640,360", "--unlabelled", "empty")
    assert "cameras gate and yard number their people separately" in refused(*command(root, *options))
    _, frames = build(root, *options, "--match-ids")
    assert (
        np.abs([frame.count for frame in frames] - scene_counts(truth)).sum()
        < 0.05 * scene_counts(truth).sum()
    )


def test_pets_with_its_masks_has_342_frames(shared_data, tmp_path):
    pets = shared_data / "PETS2009-S1L1"
    options = ("--roi", pets / "roi", "--unlabelled", "empty", "--labels-only", "--out", tmp_path)
    output = run("homographies", "--dataset", "custom", "--root", pets, *options, "--workers", 1)
    assert "342 frames (221 train, 121 test), 15,948 heads" in output
