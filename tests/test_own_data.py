import csv
import json

import numpy as np
import pytest
from helpers import refused, run, texture, write
from label_formats import WRITERS, as_csv, as_excel, coco, label_studio

from gtbuild import open_shards

SIZE_WH = (200, 100)
PHOTOS = {
    "a b.jpg": [(20.5, 30, 8, 18), (150, 80.25, 10, 10), (190, 12, 4, 6)],
    "é.png": [(120, 50, 6, 6)],
}


@pytest.fixture
def root(tmp_path):
    for seed, name in enumerate(PHOTOS):
        write(tmp_path / "data/images" / name, texture(seed, SIZE_WH[::-1]))
    return tmp_path / "data"


def command(root, *more, job="scale-maps"):
    quick = ("--scale", "knn") if job == "scale-maps" else ()
    return (
        job,
        "--dataset",
        "custom",
        "--root",
        root,
        "--out",
        root.parent / "out",
        "--workers",
        1,
        "--overwrite",
        *quick,
        *more,
    )


def build(root, files, *more):
    for name, content in files.items():
        write(root / name, content)
    return run(*command(root, *more)), open_shards(root.parent / "out")


def refusal(root, files, *more):
    for name, content in files.items():
        write(root / name, content)
    return refused(*command(root, *more))


@pytest.mark.parametrize("boxed", [False, True])
@pytest.mark.parametrize("tool", WRITERS)
def test_every_format_gives_the_same_heads(root, tool, boxed):
    boxed = boxed and tool != "mat"
    files = WRITERS[tool](PHOTOS, SIZE_WH, boxed) | {
        "README.txt": "Taken in 2024, by 2 people",
        "notes.json": "{}",
    }
    samples = build(root, files, *(("--scale", "boxes") if boxed else ()))[1]
    for sample, boxes in zip(samples, map(np.array, PHOTOS.values()), strict=True):
        np.testing.assert_allclose(sample.points_xy, boxes[:, :2], atol=1e-5)
        assert not boxed or sample.head_sizes == pytest.approx(np.sqrt(boxes[:, 2] * boxes[:, 3]))


CLEAN = "image,x,y\na b.jpg,20.5,30\na b.jpg,150,80.25\né.png,120,50\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("é.png", "%C3%A9.png").replace("y\n", "y,Größe\n").encode("cp1252"),
        CLEAN.replace("y\n", "y,note\n").replace("30\n", "30,seen on 10 12 2024 at 13 45 59\n"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n-,(px),px\n", 1),
        CLEAN.replace(",", " , ").replace("\n", "\r\n\r\n,,\r\n"),
        "sep=;\nImage;X;Y\nA B.JPG;20,5;30\nA B.JPG;150;80,25\nÉ.PNG;120;50\n",
        "Head survey, 2024\nMade 1,2\n\nY (px),note,File name,X (px)\n"
        '30,,a b,"20,5"\n80.25,"a\nb",a b,150\n50,,é,120\nTotal,3\n',
        ",0,1,2\n0,C:\\shots\\a b.jpg,20.5,30\n"
        "1,C:\\shots\\a b.jpg,150,80.25\n2,C:\\shots\\e\u0301.png,120,50\n",
        "Bild;Spalte;Zeile\na b.jpg;20,5;30\n# checked\na b.jpg;150;80,25\né.png;120;50\n",
        "x,y,file,width,height\n20.5,30,a b.jpg,200,100\n150,80.25,a b.jpg,200,100\n120,50,é.png,200,100\n",
        CLEAN.replace("é.png", "image,x,y\né.png"),
    ],
)
def test_tables_as_people_save_them(root, text):
    samples = build(root, {"labels.csv": text})[1]
    assert [sample.points_xy.tolist() for sample in samples] == [[[20.5, 30], [150, 80.25]], [[120, 50]]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "é.png,nan,3\n", "row 5"),
        (CLEAN + "é.png,3,\n", "row 5"),
        (CLEAN + ",3,4\n", "row 5 names no photo"),
        (CLEAN + "é.png,3,5,4\n", "row 5 has more cells"),
        ("é.png,oops,3\né.png,5,6\né.png,7,8\n", "row 1"),
        ("image;x;y\né.png;1,234;30\né.png;150;80\n", "thousands"),
        ("image,x,y,w,h\né.png,30,30,8,8\n", "left=2,top=3,width=4,height=5"),
        ("é.png,30,31,8\né.png,50,60,9\n", "columns 2, 3, 4"),
        ("image,x,y,class\né.png,3,4,Head\né.png,5,6,dog\n", "--class"),
        ("image,x,y\né.png,50,150\n", "(y, x)"),
        ("image,x,y,image_width,image_height\né.png,50,15,400,200\n", "made at 400 x 200"),
        ("image,x,y\nother.jpg,50,15\n", "other.jpg"),
        ("image,x,y,split\né.png,3,4,train\né.png,5,6,test\n", "two splits"),
        ("image,x,y,x\né.png,3,4,5\n", "two columns named x"),
    ],
)
def test_doubtful_tables_are_refused_with_the_reason(root, text, cause):
    output = refusal(root, {"labels.csv": text})
    assert cause in output and ("labels.csv" in output or "other.jpg" in output)


def test_options_settle_doubts_and_a_saved_manifest_repeats_them(root, tmp_path):
    table = {
        "labels.csv": "image,x,y,w,h,label\né.png,30,30,8,8, HEAD\né.png,5,6,1,1,dog\na b.jpg,5,6,1,1,dog\n"
    }
    choices = "--columns", "left=x,top=y,width=w,height=h", "--class", "head"
    output, samples = build(root, table, *choices, "--save-manifest", tmp_path / "mine.toml")
    assert [sample.points_xy.tolist() for sample in samples] == [[], [[34, 34]]] and "left=2,top=3" in output
    run("scale-maps", "--dataset", tmp_path / "mine.toml", "--root", root, "--out", tmp_path / "again")
    assert [sample.points_xy.tolist() for sample in open_shards(tmp_path / "again")] == [[], [[34, 34]]]
    assert "sound" in run("verify", tmp_path / "out")


def test_a_listed_photo_without_marks_is_not_empty_by_accident(root):
    files = coco({**PHOTOS, "é.png": []}, SIZE_WH, True)
    output, samples = build(root, files)
    assert len(samples) == 1 and "é.png" in output
    assert [sample.count for sample in build(root, files, "--unlabelled", "empty")[1]] == [3, 0]


def test_a_row_or_a_file_without_points_says_nobody(root):
    samples = build(root, {"labels.csv": "image,x,y\né.png,,\n", "a b.txt": ""}, "--unlabelled", "empty")[1]
    assert [sample.count for sample in samples] == [0, 0]


def test_two_sets_of_labels_are_never_added_up(root):
    assert "--format" in refusal(root, {"labels.csv": CLEAN} | coco(PHOTOS, SIZE_WH, True))
    assert build(root, {}, "--format", "coco")[1][0].count == 3
    assert build(root, {}, "--labels", root / "labels.csv")[1][0].count == 2


def test_splits_come_from_folders_a_column_or_a_draw(tmp_path):
    root = tmp_path / "data"
    for seed, folder in enumerate(("Training", "valid", "test_data")):
        write(root / f"{folder}/images/1.jpg", texture(seed))
        write(root / f"{folder}/gt/1.txt", "5 6\n" * (seed + 1))
    assert [(s.split, s.count) for s in build(root, {})[1]] == [("train", 1), ("val", 2), ("test", 3)]
    root = tmp_path / "flat"
    names = [write(root / f"{n:03}.jpg", texture(n)).name for n in range(10)]
    rows = "".join(f"{n},5,6,{'test' if n == 4 else 'train'}\n" for n in range(10))
    assert build(root, {"l.csv": "image,x,y,split\n" + rows})[1][-1].name == "004.jpg"
    draws = [
        build(root, {"l.csv": "".join(f"{name},5,6\n" for name in names * 2)}, "--seed", s)[1][8:]
        for s in (0, 0, 1)
    ]
    tests = [{sample.name for sample in draw if sample.split == "test"} for draw in draws]
    assert len(tests[0]) == 2 and tests[0] == tests[1] != tests[2]


def test_a_name_that_fits_two_photos_is_refused(root):
    write(root / "more/é.png", texture())
    assert "could mean" in refusal(root, {"labels.csv": CLEAN})


def test_a_turned_label_studio_box(root):
    (tasks,) = map(json.loads, label_studio({"é.png": [(110, 45, 20, 10)]}, SIZE_WH, True).values())
    tasks[0]["annotations"][1]["result"][0]["value"]["rotation"] = 90
    assert build(root, {"p.json": json.dumps(tasks)})[1][0].points_xy[0] == pytest.approx((95, 50))


def test_entities_and_pickles_stay_inert(root, tmp_path):
    secret = write(tmp_path / "secret", "hidden words")
    xml = f'<!DOCTYPE a [<!ENTITY e SYSTEM "file://{secret}">]><annotation><object><name>&e;</name></object></annotation>'

    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.save(root / "a b.npy", np.array([Touch()]))
    output = refusal(root, {"é.xml": xml})
    assert "XML entities" in output and "a b.npy" in output and "hidden words" not in output
    assert not (tmp_path / "ran").exists()


def test_the_beach_in_every_form(shared_data, tmp_path):
    with open(shared_data / "beach/labels.csv", newline="") as file:
        rows = list(csv.reader(file))
    header = ["Label", " X", "Y ", "IMAGE", "Width", "Height"]
    commas = [[row[0], f"{row[1]},0", f"{row[2]},0", *row[3:]] for row in rows]
    forms = {
        "plain.csv": as_csv(rows),
        "reversed.csv": as_csv(row[::-1] for row in rows).encode("utf-8-sig"),
        "commas.csv": as_csv([["Beach survey"], [], header, *commas], ";"),
        "tabs.tsv": as_csv(rows, "\t").replace("\n", "\n\n"),
        "book.xlsx": as_excel([header, *rows]),
    }
    found = []
    for name, content in forms.items():
        options = (
            "--labels",
            write(tmp_path / name, content),
            "--out",
            tmp_path / f"{name}.out",
            "--scale",
            "fixed",
        )
        assert "1,295 heads" in run(
            "scale-maps", "--dataset", "custom", "--root", shared_data / "beach/Dataset", *options
        )
        found.append([(s.name, s.split, s.points_xy.tolist()) for s in open_shards(tmp_path / f"{name}.out")])
    assert all(form == found[0] for form in found)


@pytest.mark.parametrize(
    "naming", ["cam{view}/frame_{frame:04}.jpg", "{frame}/{view}.jpg", "{view}_{frame}.jpg", None]
)
def test_a_table_of_views(tmp_path, naming):
    root = tmp_path / "data"
    rows = [["Person", "Frame", "Camera", "x", "y"]]
    for frame in range(10, 15):
        for view in (1, 2):
            points = np.random.default_rng(frame).uniform(0, 40, (8, 2)) + np.array([16 * (view - 1), 0])
            rows += [[f"p{n}" if n else "Max", frame, view, *point] for n, point in enumerate(points)]
            if naming:
                write(root / naming.format(view=view, frame=frame), texture(view))
    write(root / "heads.csv", as_csv(rows, ";"))
    run(*command(root, *(() if naming else ("--labels-only", "--photo-size", "64,48")), job="homographies"))
    frames = open_shards(tmp_path / "out")
    assert [(frame.split, frame.count) for frame in frames] == [("train", 8)] * 4 + [("test", 8)]
    np.testing.assert_allclose(frames[0].homographies[0, 1], [[1, 0, 0.5], [0, 1, 0], [0, 0, 1]], atol=1e-4)
    assert (
        not naming or np.abs(frames[0].views[1].image - np.array(texture(2, (480, 640)), float)).mean() < 20
    )


def rows_for(*names):
    return "image,x,y\n" + "".join(f"{name},10,20\n" for name in names)


def one_head_in(name, **more):
    annotations = [{"image_id": 1, "bbox": [5, 15, 10, 10]}, *([{"image_id": 1, **more}] if more else [])]
    return json.dumps({"images": [{"id": 1, "file_name": name}], "annotations": annotations})


YOLO = "0 .05 .2 .01 .01\n"
GROUPED = [
    {"label": "head", "group_id": 1, "shape_type": "rectangle", "points": [[4, 15], [14, 25]]},
    {"label": "head", "group_id": 1, "shape_type": "point", "points": [[10, 20]]},
]
VIA_KINDS = [
    {"shape_attributes": {"name": "point", "cx": x, "cy": 20}, "region_attributes": {"what": kind}}
    for x, kind in ((10, "head"), (30, "car"))
]


@pytest.mark.parametrize(
    ("splits", "files"),
    [
        (
            {"train_1.jpg": "train", "protest.jpg": "test"},
            {"train_labels.csv": rows_for("train_1.jpg"), "test.csv": rows_for("protest.jpg")},
        ),
        ({"train/1.jpg": "train", "test/2.jpg": None}, {"l.csv": rows_for("train/1.jpg", "train/2.jpg")}),
        (
            {"images/val/1.jpg": "val", "images/test/2.jpg": None},
            {"labels/val/1.txt": YOLO, "labels/val/2.txt": YOLO},
        ),
        (
            {"train/1.jpg": "train", "test/1.jpg": "test"},
            {"l.csv": "image,mode,x,y\n1.jpg,train,10,20\n1.jpg,test,10,20\n"},
        ),
        (
            {"train/1.jpg": "train", "val/1.jpg": "val"},
            {f"instances_{s}2017.json": one_head_in("1.jpg") for s in ("train", "val")},
        ),
        ({"a.jpg": "val", "b.jpg": "train"}, {"a.txt": YOLO, "b.txt": YOLO, "ImageSets/Main/val.txt": "a\n"}),
        ({"images/a.jpg": "train", "gt/a.png": None}, {"gt/a.txt": "10 20\n"}),
        ({"a.jpg": "train"}, {"l.csv": rows_for("a.jpg"), "a.jpg.json": "{}"}),
        ({"crowd (1).jpg": "train"}, {"l.csv": rows_for("/data/upload/1/0a1b2c3d-crowd_1.jpg")}),
        ({"a.jpg": "train"}, {"a.txt": "# x y size\n10 20 8\n"}),
        ({"a.jpg": "train"}, {"a.csv": "0,1\n10,20\n"}),
        ({"a.jpg": "train"}, {"a.csv": "index,axis-0,axis-1\n0,20,10\n"}),
        ({"a.jpg": "train"}, {"a.csv": ",loc_y,loc_x\n1,20,10\nMean,20,10\n"}),
        ({"a.jpg": "train"}, {"a.json": json.dumps({"shapes": GROUPED})}),
    ],
)
def test_each_photo_gets_its_own_head_and_split(tmp_path, splits, files):
    for seed, name in enumerate(splits):
        write(tmp_path / "data" / name, texture(seed, SIZE_WH[::-1]))
    found = {s.name: (s.split, s.points_xy.round(3).tolist()) for s in build(tmp_path / "data", files)[1]}
    assert found == {name: (split, [[10, 20]]) for name, split in splits.items() if split}


@pytest.mark.parametrize(
    ("files", "head"),
    [
        ({"l.csv": "image,what,x,y\né.png,head,10,20\né.png,car,30,20\n"}, "head"),
        ({"l.json": json.dumps({"1": {"filename": "é.png", "regions": VIA_KINDS}})}, "head"),
        (
            {
                "a/classes.txt": "head\ncar",
                "b/classes.txt": "car\nhead",
                "b/é.txt": "0 .5 .5 .1 .1\n1" + YOLO[1:],
            },
            "head",
        ),
    ],
)
def test_other_classes_never_count(root, files, head):
    assert "several classes" in refusal(root, files)
    assert build(root, {}, "--class", head)[1][0].points_xy.round(3).tolist() == [[10, 20]]


def test_utf8_is_never_taken_for_another_encoding(root):
    write(root / "images/IMG №10.jpg", texture())
    assert [s.name for s in build(root, {"l.csv": rows_for("IMG №10.jpg")})[1]] == ["images/IMG №10.jpg"]


def test_a_bad_list_of_classes_is_named(root):
    assert "classes.txt: the name" in refusal(root, {"classes.txt": b"\x81", "é.txt": YOLO})


def test_a_bad_photo_named_like_a_scene_can_be_left_out(root):
    files = {"scene 1.jpg": "broken", "l.csv": rows_for("scene 1.jpg", "é.png")}
    assert "--exclude 'scene 1.jpg'" in refusal(root, files)


def test_missing_coordinates_make_no_empty_crowd(root):
    assert "no column 5" in refusal(root, {"l.csv": CLEAN}, "--columns", "x=4,y=5")
    (root / "l.csv").unlink()
    assert "=5*2" in refusal(root, {"l.xlsx": as_excel([["image", "x", "y"], ["é.png", "=5*2", "=4*5"]])})


def test_other_data_or_choices_never_replace_shards_unasked(root, tmp_path):
    build(root, {"labels.csv": CLEAN})
    again = [word for word in command(root) if word != "--overwrite"]
    assert "seed is 0, not 3" in refused(*again, "--seed", 3)
    assert "other photos or labels" in refused(
        *again, "--labels", write(tmp_path / "few.csv", rows_for("é.png"))
    )
    for name in PHOTOS:
        write(tmp_path / "other/images" / name, texture(9, SIZE_WH[::-1]))
    assert "other photos" in refused(*again, "--root", write(tmp_path / "other/labels.csv", CLEAN).parent)
    write(root / "labels.csv", CLEAN + "é.png,nan,3\n")
    assert "row 5" in refused("verify", tmp_path / "out")


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("person,x,y", "{n},0.{n},0.5", "[0, 1]"),
        ("person,x,y", "{n},9{n},9{n}", "over half"),
        ("id,x,y", "{v}{n},5,{n}", "row numbers"),
        ("person,x,y,w,h", "{n},5,{n},3,3", "corner"),
    ],
)
def test_doubtful_tables_of_views(tmp_path, header, row, cause):
    rows = "".join(f"1,{v},{row.format(v=v, n=n)}\n" for v in (1, 2) for n in range(6))
    root = write(tmp_path / "data/l.csv", f"frame,view,{header}\n{rows}").parent
    assert cause in refused(*command(root, "--labels-only", "--photo-size", "64,48", job="homographies"))
