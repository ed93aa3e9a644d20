"""Own labels are recognised and never guessed: every shape is accounted for, and stated splits hold."""

import json
import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import run, scale_maps, texture, write
from label_formats import ALL_WRITERS, as_csv, as_excel
from PIL import Image
from test_own_data import SIZE_WH, build, refusal

from gtbuild import open_shards
from gtbuild.images import load_photo
from gtbuild.readers.custom.tables import cells

HEAD = [[20, 30]]
YOLO = "0 .1 .3 .05 .1\n"


def folder_with(tmp_path, names):
    for seed, name in enumerate(names):
        write(tmp_path / "data" / name, texture(seed, SIZE_WH[::-1]))
    return tmp_path / "data"


def heads_of(samples):
    return {sample.name: sample.points_xy.astype(float).round(2).tolist() for sample in samples}


def table(*names):
    return "image,x,y\n" + "".join(f"{name},20,30\n" for name in names)


def coco(*annotations, category=None):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 1, "name": "head", **(category or {})}],
        "annotations": [{"image_id": 1, "category_id": 1, **annotation} for annotation in annotations],
    }
    return json.dumps(content)


def cvat(shapes):
    return f'<annotations><image name="a.jpg" width="200" height="100">{shapes}</image></annotations>'


def labelme(*shapes):
    keys = ("label", "shape_type", "points")
    return json.dumps({"shapes": [dict(zip(keys, shape, strict=True)) for shape in shapes]})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("tool", ALL_WRITERS)
def test_every_shape_and_file_is_accounted_for(tmp_path, tool, seed):
    random = np.random.default_rng([seed, *tool.encode()])
    photos = {
        f"{number}.jpg": random.uniform((70, 40, 5, 5), (190, 90, 9, 9), (count, 4)).round(1).tolist()
        for number, count in enumerate(random.integers(2, 9, 6))
    }
    missing = f"{random.integers(1, 6)}.jpg"
    present = [name for name in photos if name != missing]
    root = folder_with(tmp_path, [*present, "unlabelled.jpg"])
    strays = {"LICENSE.txt": "1 2\n3 4\n", "camera.json": '{"focal": [1, 2]}'}
    output, samples = build(root, ALL_WRITERS[tool](photos, SIZE_WH, bool(seed)) | strays)

    assert sorted(sample.name for sample in samples) == present
    for sample in samples:
        np.testing.assert_allclose(sample.points_xy, np.array(photos[sample.name])[:, :2], atol=1e-3)
    assert f"Not counted: {len(photos[missing])} labels whose photo is not there" in output
    assert len(samples.skipped["labels without a photo"]) == 1
    assert sorted(samples.skipped["files that are not labels"]) == sorted(strays)
    assert re.search("without labels.*: unlabelled.jpg", output)


@pytest.mark.parametrize("seed", range(10))
def test_every_row_of_a_table_is_accounted_for(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_CHARACTERS", 100)
    header = ["who", "image", "x", "y", "class"]
    kinds = [
        *(["Max", name, 20.5, 30, "head"] for name in ("a.jpg", "a.jpg", "b.jpg", "gone.jpg")),
        ["Sum", "b.jpg", 120, 30, "head"],
        ["Ann", "b.jpg", 5, 6, "hat"],
        ["Ann", "b.jpg", 5, 6, "ignore"],
        ["Ann", "b.jpg", "", "", ""],
        ["Total", "", 9, 9, ""],
        ["# checked"],
        header,
    ]
    random = np.random.default_rng(seed)
    rows = [kinds[0]] + [kinds[n] for n in random.integers(0, len(kinds), 25) for _ in range(6)]
    text = as_csv([header, *rows], ",;\t"[seed % 3])
    output, samples = build(folder_with(tmp_path, ["a.jpg", "b.jpg"]), {"l.csv": text}, "--class", "head")
    heads = sum(sample.count for sample in samples)
    assert heads == sum(row[-1] == "head" and row[1] != "gone.jpg" for row in rows)
    assert heads + sum(map(int, re.findall(r"Not counted: (\d+)", output))) == len(rows)


@pytest.mark.parametrize("row", ["a.jpg,nan,nan", "a.jpg,5,", ",5,6", "a.jpg,5,6,7"])
def test_a_bad_row_deep_in_a_large_table_is_named(tmp_path, row, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_CHARACTERS", 2**16)
    text = "image,x,y\n" + "a.jpg,20.5,30\n\na.jpg,,\n" * 15_000 + f"{row}\na.jpg,20.5,30\n"
    assert "row 45002" in refusal(folder_with(tmp_path, ["a.jpg"]), {"l.csv": text})


SKELETON = [20, 30, 2, 18, 28, 2, 22, 32, 2, *[0] * 6, *[20, 70, 2] * 12]
ONE_HEAD = {
    "coco crowd": {"l.json": coco({"bbox": [15, 25, 10, 10]}, {"bbox": [9, 9, 80, 80], "iscrowd": 1})},
    "coco polygon": {"l.json": coco({"segmentation": [[15, 25, 25, 25, 25, 35]]})},
    "coco skeleton": {
        "l.json": coco({"bbox": [9, 20, 22, 70], "keypoints": SKELETON}, category={"name": "person"})
    },
    "coco head box": {
        "l.json": coco({"bbox": [9, 20, 22, 70], "hbox": [15, 25, 10, 10]}, category={"name": "person"})
    },
    "cvat ignore flag": {
        "l.xml": cvat(
            '<points label="head" points="20,30"/><box label="head" xtl="1" ytl="1" xbr="90" ybr="90">'
            '<attribute name="ignore">true</attribute></box>'
        )
    },
    "labelme ignore region": {
        "a.json": labelme(("head", "point", HEAD), ("Ignore_Region", "linestrip", [[1, 1], [9, 9]]))
    },
    "voc head part": {
        "a.xml": "<annotation><object><name>person</name><part><name>head</name><bndbox><xmin>15</xmin>"
        "<ymin>25</ymin><xmax>25</xmax><ymax>35</ymax></bndbox></part><bndbox><xmin>9</xmin><ymin>25</ymin>"
        "<xmax>30</xmax><ymax>95</ymax></bndbox></object></annotation>"
    },
    "yolo skeleton": {
        "data.yaml": "kpt_shape: [17, 3]\nnames: [person]\n",
        "a.txt": "0 .1 .6 .1 .7 " + " ".join(map(str, np.divide(SKELETON, [200, 100, 1] * 17))),
    },
    "yolo with a score": {"a.txt": "0 .1 .3 .05 .1 0.93\n"},
    "yolo with commas": {"a.txt": "0,0.1,0.3,0.05,0.1\n"},
    "notes": {"a.txt": YOLO, "notes.txt": "Day 1 2024\nDay 2 2024\n", "README.dataset.txt": "v1 2 3\n4 5\n"},
    "counts beside the heads": {"l.csv": table("a.jpg"), "counts.csv": "image,count\na.jpg,1\n"},
    "a photo called total": {"l.csv": "image,x,y,who\na.jpg,20,30,Total\n"},
    "an annotator called Count": {"l.csv": "who,image,x,y\nCount,a.jpg,20,30\nTotal,,20,30\n"},
    "an annotator with a hash": {"l.csv": "who,image,x,y\n#2,a.jpg,20,30\n"},
    "a total on the right": {"l.csv": "image,x,y,,Total,1\na.jpg,20,30\n"},
    "a row turned into a comment": {"a.txt": "20 30\n# 40 50\n"},
    "the weather": {"a.txt": YOLO, "image_labels.txt": "a.jpg,161,stadium,0,0\n"},
    "a deleted row": {"l.csv": "image,x,y,deleted\na.jpg,20,30,0\na.jpg,5,6,1\n"},
    "a total of heads": {"a.csv": "name,x,y\nh1,20,30\nTotal heads,20,30\n"},
    "a place called Total": {"l.csv": "place,image,x,y\nTotal station,a.jpg,20,30\n"},
    "a placeholder": {"l.csv": table("a.jpg") + "a.jpg,-1,-1\n"},
    "mot's header": {"l.csv": "image,bb_left,bb_top,bb_width,bb_height,x,y,z\na.jpg,15,25,10,10,3,4,0\n"},
    "crowdhuman's flag": {"l.json": coco({"bbox": [15, 25, 10, 10]}, {"extra": {"ignore": 1}})},
    "workbook": {"l.xlsx": as_excel([[], [None, "Image", "X", "Y"], [None, "a.jpg", 20, 30], ["Sum", 1]])},
    "gbk notes": {"l.csv": "image,x,y,备注\na.jpg,20,30,广场\n".encode("gbk")},
    "utf-16 json": {"a.json": labelme(("人头", "point", HEAD)).encode("utf-16")},
}


@pytest.mark.parametrize("case", ONE_HEAD)
def test_the_one_head_is_found(tmp_path, case):
    assert heads_of(build(folder_with(tmp_path, ["a.jpg"]), ONE_HEAD[case])[1]) == {"a.jpg": HEAD}


BODIES = {
    "yolo": {"a.txt": "0 .1 .55 .08 .6\n"},
    "table": {"l.csv": "image,xmin,ymin,xmax,ymax\na.jpg,12,25,28,85\n"},
    "wide, but a person": {"l.json": coco({"bbox": [0, 25, 40, 60]}, category={"name": "Pedestrian"})},
    "polygon": {"a.json": labelme(("0", "polygon", [[12, 25], [28, 25], [20, 85]]))},
}


@pytest.mark.parametrize("case", BODIES)
def test_whole_people_need_the_boxes_option(tmp_path, case):
    root = folder_with(tmp_path, ["a.jpg"])
    assert "--boxes people" in refusal(root, BODIES[case])
    (sample,) = build(root, {}, "--boxes", "people", "--scale", "boxes")[1]
    assert heads_of([sample]) == {"a.jpg": [[20, 29]]} and sample.head_sizes == pytest.approx([8])
    assert heads_of(build(root, {}, "--boxes", "heads")[1]) == {"a.jpg": [[20, 55]]}


def test_mot_sequences_keep_their_own_frames(tmp_path):
    root = folder_with(tmp_path, [f"MOT-{video}/img1/00000{n}.jpg" for video in ("02", "04") for n in (1, 2)])
    rows = "1,1,{0},25,16,60,1,1,1\n2,1,{0},35,16,60,1,1,1\n2,2,90,5,16,60,0,7,1\n"
    files = {"MOT-02/gt/gt.txt": rows.format(12), "MOT-04/gt/gt.txt": rows.format(52)}
    assert "--boxes" in refusal(root, files | {"MOT-02/det/det.txt": "1,-1,5,5,9,30,0.9\n"})
    output, samples = build(root, {}, "--boxes", "people")
    assert sorted(heads_of(samples).values()) == [[[20, 29]], [[20, 39]], [[60, 29]], [[60, 39]]]
    assert heads_of(samples)["MOT-04/img1/000002.jpg"] == [[60, 39]] and "2 ignore regions" in output


REFUSED = {
    "line": ({"l.xml": cvat('<polyline label="head" points="1,1;9,9"/>')}, "no one place"),
    "only ignore regions": ({"l.json": coco({"bbox": [1, 1, 9, 9], "ignore": True})}, "--unlabelled empty"),
    "only a header": ({"a.csv": "x,y\n"}, "--unlabelled empty"),
    "yolo in pixels": ({"a.txt": YOLO + "0 20 30 5 5\n"}, "row 2"),
    "pose without its shape": ({"a.txt": "0 .25 .5 .1 .8 .25 .15\n"}, "kpt_shape"),
    "six numbers that are not MOT": ({"l.txt": "1,120,30,8,8,1\n1,150,60,8,8,1\n"}, "--columns"),
    "shift-jis name": ({"l.csv": table("a.jpg", "広場.jpg").encode("cp932")}, "--encoding"),
    "gbk class": ({"l.csv": "image,x,y,class\na.jpg,20,30,人头\n".encode("gbk")}, "--encoding"),
    "unclosed quote": ({"l.csv": 'image,x,y,note\na.jpg,1,2,"tall\na.jpg,3,4,\na.jpg,5,6,\n'}, "quotation"),
    "a typing slip in the first row": ({"a.txt": "2O 3O\n20 30\n40 50\n"}, "row 1"),
    "several heads in a row": ({"l.csv": "image,x1,y1,x2,y2,x3,y3\na.jpg,1,2,3,4,5,6\n"}, "several points"),
    "a namesake with another suffix": ({"l.csv": table("a.jpg", "a.png")}, "twice"),
    "shift-jis json": ({"a.json": '{"shapes": [], "imagePath": "表.jpg"}'.encode("cp932")}, "--encoding"),
    "a held-out list": ({"l.csv": table("a", "1.jpg"), "eval.txt": "a.jpg\n"}, "photos of eval.txt"),
    "held-out labels": ({"l.csv": table("a"), "holdout.csv": table("1.jpg")}, "photos of holdout.csv"),
    "a held-out row": ({"l.csv": "image,x,y,stage\na,5,6,train\n1.jpg,5,6,eval\n"}, "photos of eval"),
    "counts without a header": ({"l.txt": "a.jpg 20 30\n1.jpg 40 50\n"}, "--columns x=2,y=3"),
    "a counter and a value": ({"l.txt": "a.jpg 1 30\na.jpg 2 50\na.jpg 3 9\n"}, "unclear"),
    "two columns of flags": ({"l.csv": "image,x,y,is_val,is_test\na,5,6,0,1\n"}, "two columns"),
    "valid rows or validation": ({"l.csv": "image,x,y,valid\na,5,6,1\n"}, "is_val"),
    "an unknown split among known": ({"l.csv": "image,x,y,use\na,5,6,train\n1,5,6,extra\n"}, "'extra'"),
    "percent": ({"l.csv": "image,x (%),y (%)\na,5,6\na,7,8\n"}, "if they are pixels"),
    "metres": ({"l.csv": "image,world_x,world_y,u,v\na,5,6,20,30\na,7,8,40,50\n"}, "x=N,y=N"),
    "corners called x and x2": ({"l.csv": "image,x,y,x2,y2\na,15,25,25,35\n"}, "right=N"),
    "a class and a value": ({"l.txt": "a.jpg 0 20\na.jpg 0 30\n1.jpg 0 5\n"}, "unclear"),
    "a flag for heads": ({"l.csv": "image,x,y,is_head\na,5,6,1\na,7,8,0\n"}, "--class"),
    "corners on a resized photo": (
        {"l.csv": "filename,width,height,xmin,ymin,xmax,ymax\na.jpg,400,200,10,20,20,30\n"},
        "made at 400 x 200",
    ),
    "splits as 0 and 1": ({"l.csv": table("a"), "train_test_split.txt": "a.jpg 0\n"}, "seems to state"),
    "splits in toml": ({"l.csv": table("a"), "splits.toml": 'test = ["a"]'}, "splits.toml: seems to state"),
    "a list in a folder": ({"l.csv": table("a"), "test/list.txt": "a.jpg\n"}, "list.txt: seems to state"),
    "other columns": ({"l.csv": "file,age,score\na.jpg,20,30\na.jpg,40,50\n"}, "--columns x=2,y=3"),
    "lost splits": ({"a.txt": YOLO, "data.yaml": "train: one\ntest: two\n"}, "data.yaml: states splits"),
    "heic": ({"b.heic": b"\0\0\0\x18ftypheic", "l.csv": table("a.jpg", "b.heic")}, "b.heic: is damaged, or"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_doubt_is_refused_with_its_cause(tmp_path, case):
    files, cause = REFUSED[case]
    assert cause in refusal(folder_with(tmp_path, ["a.jpg", "1.jpg"]), files)


@pytest.mark.parametrize("last_row", ["Summe,60,70", ",60,70", "平均,30,35"])
def test_a_total_in_any_language_is_no_head(tmp_path, last_row):
    files = {"a.csv": f"n,x,y\n1,20,30\n2,40,40\n{last_row}"}
    assert re.search("row 4 .* total", refusal(folder_with(tmp_path, ["a.jpg"]), files))


@pytest.mark.parametrize("files", [{"heads.csv": "image,x,y\n"}, {"heads.csv": ""}, {"README.md": "Night"}])
def test_a_set_without_heads_needs_the_unlabelled_option(tmp_path, files):
    root = folder_with(tmp_path, ["a.jpg"])
    assert "--unlabelled empty" in refusal(root, files)
    assert heads_of(build(root, {}, "--unlabelled", "empty")[1]) == {"a.jpg": []}
    assert "labels.zip" in refusal(root, {"labels.zip": "PK"}, "--unlabelled", "empty")


def test_labels_in_an_unknown_format_make_no_empty_scene(tmp_path):
    files = {"a.txt": "20 30\n", "b.pts": "20 30\n", "c.xmp": ""}
    output = refusal(folder_with(tmp_path, ["a.jpg", "b.jpg", "c.jpg"]), files, "--unlabelled", "empty")
    assert "b.pts: may hold the labels" in output and "1 could not be built" in output


@pytest.mark.parametrize("wanted", ["1", "head"])
def test_a_yolo_class_by_number_or_name(tmp_path, wanted):
    files = {"data.yaml": "names: [hat, head]", "a.txt": "0 .5 .5 .1 .1\n1" + YOLO[1:]}
    assert heads_of(build(folder_with(tmp_path, ["a.jpg"]), files, "--class", wanted)[1]) == {"a.jpg": HEAD}


def test_names_in_a_stated_encoding(tmp_path):
    root = folder_with(tmp_path, ["広場.jpg"])
    samples = build(root, {"l.csv": table("広場.jpg").encode("cp932")}, "--encoding", "cp932")[1]
    assert heads_of(samples) == {"広場.jpg": HEAD}


@pytest.mark.parametrize(
    ("photos", "files"),
    [
        (["north/1.jpg", "north/2.jpg"], {"l.csv": table("north/1.jpg", "south/2.jpg")}),
        (["cam1/1.jpg", "cam1/2.jpg"], {"l.csv": table("cam1/1.jpg", "D:\\cam2\\2.jpg")}),
        (["north/img/1.jpg", "north/img/2.jpg"], {"north/gt/1.txt": YOLO, "south/gt/2.txt": YOLO}),
        (["north/1.jpg", "north/2.jpg"], {"north/l.csv": table("1.jpg"), "south/l.csv": table("2.jpg")}),
        (["cam1/1.jpg", "cam1/2.jpg"], {"l.csv": "camera,image,x,y\ncam1,1.jpg,20,30\ncam2,2.jpg,20,30\n"}),
        (["cam1/1.jpg", "cam1/2.jpg"], {"l.csv": "folder,image,x,y\ncam1,1.jpg,20,30\ncam2,2.jpg,20,30\n"}),
        (["a/1.jpg", "a/2.jpg", "b/1.jpg"], {"a.csv": table("1.jpg"), "b.csv": table("2.jpg")}),
        (["a/1.jpg", "a/2.jpg", "b/1.jpg"], {"l.csv": "clip,image,x,y\na,1.jpg,20,30\nb,2.jpg,20,30\n"}),
        (["train/1.jpg", "train/2.jpg", "test/1.jpg"], {"train.csv": table(1), "test.csv": table(2)}),
    ],
)
def test_no_label_goes_to_another_folders_photo(tmp_path, photos, files):
    output, samples = build(folder_with(tmp_path, photos), files)
    assert heads_of(samples) == {photos[0]: HEAD} and "1 labels without a photo" in output


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "path: /home/me/set\ntrain: one\nval: two\ntest: [three/]\n"},
        {"set.yml": "train: a.lst\nval: b.lst\ntest: c.lst\n"}
        | {"a.lst": "./one/x.jpg\n", "b.lst": "two\\y.jpg\r\n", "c.lst": "/old/three/z.jpg"},
        {"lists/Train_list.txt": "x.jpg\n", "lists/valid.txt": "y\n", "lists/test.txt": "three/z.jpg 1\n"},
        {"splits.json": '{"train": ["x.jpg"], "val": ["y.jpg"], "test": ["z.jpg"]}'},
        {"train.json": '["/a/one/x.jpg"]', "val.json": '["y.jpg"]', "test.json": '["z.jpg"]'},
        {"split.csv": "x.jpg,train\ny.jpg,val\nz.jpg,test\n"},
        {"info.txt": "x.jpg 3 train\ny.jpg 1 val\nz.jpg 2 test\n"},
        {"meta.json": '{"name": "mine", "splits": {"val": ["y.jpg"], "test": ["z.jpg"]}}'},
        {"partition.json": '{"x.jpg": "train", "y.jpg": "val", "z.jpg": "test"}'},
        {"trainlist.txt": "x.jpg\n", "crowdVal.txt": "y.jpg\n", "TestFiles.txt": "z.jpg\n"},
        {"split.json": '{"x.jpg": "train", "y.jpg": "val", "z.jpg": "test"}'},
        {"splits.json": '{"seed": 1, "val": ["y"], "test": ["z"]}', "args.yaml": "train: no\nval: yes\n"},
        {"val": "gt/y.txt\n", "test.xlsx": as_excel([["image"], ["z.jpg"]])},
        {"val.tsv": "y.jpg\t1\n", "test.csv": "image,count,weather\nz.jpg,1,2\n"},
        {"which.csv": "file;subset\nx.jpg;Training\ny.jpg;Validation\nz.jpg;Test\n"},
        {"train.csv": "image,count\nx.jpg,1\n", "val.csv": "image\ny.jpg\n", "test.csv": "z.jpg\n"},
    ],
)
def test_stated_splits_are_obeyed(tmp_path, files):
    names = ["one/x.jpg", "two/y.jpg", "three/z.jpg"]
    samples = build(folder_with(tmp_path, names), files | {"l.csv": table(*names)})[1]
    assert [(s.name, s.split) for s in samples] == list(zip(names, ["train", "val", "test"], strict=True))


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("column", "train", "test"),
    [
        ("is_test", "False", "True"),
        ("Test", "", "x"),
        ("isTrain", "1", "0"),
        ("for training?", "yes", "no"),
        ("data_split", "Training", "Testing"),
        ("usage", "train", "test"),
        ("fold", "train", "test"),
    ],
)
def test_a_split_column_of_any_name(tmp_path, column, train, test, apart):
    files = {"l.csv": f"image,x,y,{column}\na.jpg,20,30,{test}\nb.jpg,20,30,{train}\n"}
    if apart:
        files = {"l.csv": table("a", "b"), "info.csv": f"image,{column}\na.jpg,{test}\nb.jpg,{train}\n"}
    samples = build(folder_with(tmp_path, ["a.jpg", "b.jpg"]), files)[1]
    assert {sample.name: sample.split for sample in samples} == {"a.jpg": "test", "b.jpg": "train"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("train", "extra"),
        ("Train_img", "check"),
        ("crowd_train", "crowd_eval"),
        ("fit", "holdout"),
        ("训练集", "测试集"),
    ],
)
def test_an_unknown_folder_is_never_trained_on(tmp_path, first, second):
    names = [f"{first}/a.jpg", f"{second}/b.jpg"]
    assert second in refusal(folder_with(tmp_path, names), {"l.csv": table(*names)})


def test_photos_named_after_their_splits(tmp_path):
    names = ["train_1.jpg", "test_1.jpg", "test_2.jpg"]
    samples = build(folder_with(tmp_path, names), {"l.csv": table(*names)})[1]
    assert [sample.name for sample in samples if sample.split == "test"] == names[1:]


def test_a_turned_photo_listed_at_its_stored_size(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    texture(0, SIZE_WH[::-1]).save(folder_with(tmp_path, ["a.jpg"]) / "a.jpg", exif=exif)
    samples = build(tmp_path / "data", {"l.xml": cvat('<points points="20,30;50,170"/>')})[1]
    assert heads_of(samples) == {"a.jpg": [[20, 30], [50, 170]]}


@pytest.mark.parametrize(("suffix", "kind"), [("jfif", "JPEG"), ("MPO", "MPO"), ("avif", "AVIF")])
def test_less_usual_photos(tmp_path, suffix, kind):
    write(tmp_path / "data/l.csv", table(f"a.{suffix}"))
    texture().save(tmp_path / f"data/a.{suffix}", kind, quality=95)
    (sample,) = build(tmp_path / "data", {})[1]
    assert np.abs(sample.image - np.array(texture(), float)).mean() < 12


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_deep_photos_keep_their_brightness(tmp_path, mode, suffix, bits):

    picture = texture().convert(mode)
    deep = (np.array(picture, np.uint16) << (bits - 8)) + 1
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), deep[..., ::-1] if mode == "RGB" else deep)
    np.testing.assert_array_equal(load_photo(tmp_path / f"a.{suffix}").rgb, picture.convert("RGB"))


@pytest.mark.parametrize("brightest", [20, 40, 60, 100])
def test_a_dark_16_bit_photo_stays_dark(tmp_path, brightest):
    deep = np.random.default_rng(0).integers(0, brightest << 8, (48, 64), np.uint16)
    cv2.imwrite(str(tmp_path / "a.png"), deep)
    np.testing.assert_array_equal(load_photo(tmp_path / "a.png").rgb[..., 0], deep >> 8)


def test_a_mirrored_photo_is_a_copy(tmp_path):
    photos = {f"train/{seed}.jpg": texture(seed) for seed in range(3)}
    photos["test/m.jpg"] = texture(1).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    output, samples = build(tmp_path / "data", photos | {"l.csv": table(*photos)})
    assert len(samples.copies()) == 1 and "test/m.jpg" in output and "train/1.jpg" in output


def test_pillows_size_guard_stays_on():
    code = (
        "import io; from PIL import Image; guard = Image.MAX_IMAGE_PIXELS; from gtbuild import images;"
        "file = io.BytesIO(); Image.new('1', (14000, 14000)).save(file, 'PNG');"
        "print(images.open_photo(file.getvalue(), 'a').shape_hw, guard == Image.MAX_IMAGE_PIXELS)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "(14000, 14000) True"


def write_frames(root, names, background):
    for number, name in enumerate(names):
        pixels = np.random.default_rng(background).integers(0, 256, (25, 50), np.uint8).repeat(4, 0)
        pixels = pixels.repeat(4, 1)
        pixels[20:60, 5 * number : 5 * number + 20] = 255
        write(root / name, Image.fromarray(pixels))
    return names


@pytest.mark.parametrize("naming", ["cam{0}/{1}.jpg", "cam{0}_{1:04}.jpg", "{0}/2024-05-01 10.{1:02}.00.png"])
def test_each_cameras_last_frames_are_its_test(tmp_path, naming):
    root = tmp_path / "data"
    first, second = (write_frames(root, [naming.format(c, n) for n in range(10)], c) for c in (1, 2))
    samples = build(root, {"l.csv": table(*first, *second)})[1]
    assert [sample.name for sample in samples if sample.split == "test"] == first[8:] + second[8:]
    assert len({sample.sequence for sample in samples}) == 2 and not samples.copies()


def test_frames_with_random_names_go_by_their_exif_times(tmp_path):
    root = tmp_path / "data"
    names = write_frames(root, [f"{code}.jpg" for code in "kcxafqzbme"], 1)
    assert "order of time" in refusal(root, {"l.csv": table(*names)})
    for minute, name in enumerate(names):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 10:{minute:02}:00"
        with Image.open(root / name) as image:
            image.copy().save(root / name, exif=exif)
    assert [sample.name for sample in build(root, {})[1] if sample.split == "test"] == names[8:]


def test_frames_named_by_a_time_and_a_code(tmp_path):
    names = [f"{1714557600 + second}_{code}.jpg" for second, code in enumerate("kcxafqzbme")]
    samples = build(tmp_path / "data", {"l.csv": table(*write_frames(tmp_path / "data", names, 1))})[1]
    assert [sample.name for sample in samples if sample.split == "test"] == names[8:]


def test_a_camera_that_pans_gives_a_sequence_and_blank_photos_do_not(tmp_path):
    scene = np.random.default_rng(0).integers(0, 256, (25, 100), np.uint8).repeat(4, 0).repeat(4, 1)
    frames = {f"pan{n}.png": Image.fromarray(scene[:, 19 * n : 19 * n + 200]) for n in range(5)}
    blanks = {f"blank{n}.png": Image.new("L", SIZE_WH, 40 * n) for n in range(5)}
    samples = build(tmp_path / "data", frames | blanks | {"l.csv": table(*frames, *blanks)})[1]
    assert [sample.name for sample in samples if sample.sequence] == list(frames)


def test_numbered_photos_are_no_sequence(shared_data, tmp_path):
    for number in range(1, 21):
        photo = shared_data / f"ShanghaiTech/part_B/train_data/images/IMG_{number}.jpg"
        write(tmp_path / f"data/{number}.jpg", photo.read_bytes())
    samples = build(tmp_path / "data", {"l.csv": table(*range(1, 21))})[1]
    assert {sample.sequence for sample in samples} == {None}


def test_mall_by_name_and_as_own_data(shared_data, tmp_path):
    run(*scale_maps(shared_data / "Mall", tmp_path / "named", dataset="mall"))
    named = open_shards(tmp_path / "named")
    assert [sample.split for sample in named] == ["train"] * 40 and named[0].labelled_count == 29
    own = build(shutil.copytree(shared_data / "Mall", tmp_path / "data"), {})[1]
    assert [sample.split for sample in own] == ["train"] * 32 + ["test"] * 8
    assert list(heads_of(own).values()) == list(heads_of(named).values())


def annotated(column, *parts):
    rows = [f"{photo},{x},{y},{who}\n" for photo, who, points_xy in parts for x, y in points_xy]
    return {"l.csv": f"image,x,y,{column}\n" + "".join(rows)}


@pytest.mark.parametrize(("column", "heads"), [("annotator", 1), ("Labeller", 3), ("worker_id", 60)])
def test_annotators_of_the_same_heads_are_not_added_up(tmp_path, column, heads):
    random = np.random.default_rng(heads)
    first = random.uniform(5, (195, 95), (heads, 2))
    second = (first + random.normal(0, 1, first.shape))[heads // 10 :]
    files = annotated(column, ("a.jpg", 1, first), ("A.JPG", 2, second), ("b.jpg", 1, first))
    assert "same heads of a.jpg, which" in refusal(folder_with(tmp_path, ["a.jpg", "b.jpg"]), files)


@pytest.mark.parametrize("second_heads", [2, 100])
def test_annotators_may_share_out_a_crowd(tmp_path, second_heads):
    crowds = np.random.default_rng(0).uniform(5, (195, 95), (9, 200, 2))
    names = [f"{number}.jpg" for number in range(len(crowds))]
    parts = []
    for name, crowd in zip(names, crowds, strict=True):
        parts += [(name, "Ann", crowd[second_heads:]), (name, "Bo", crowd[:second_heads])]
    root = folder_with(tmp_path, names)
    assert [sample.count for sample in build(root, annotated("user", *parts))[1]] == [200] * len(names)
    repeated = ("3.jpg", "Cy", crowds[3] + 0.2)
    assert "same heads of 3.jpg, which" in refusal(root, annotated("user", *parts, repeated))


@pytest.mark.parametrize(
    ("text", "heads"), [("200 100\n20 30\n", HEAD), ("100,200\n20,30\n", HEAD), ("200 100\n", [])]
)
def test_a_first_row_with_the_photos_size_is_no_head(tmp_path, text, heads):
    files = {"a.txt": text, "b.txt": "199 99\n20 30\n"}
    output, samples = build(folder_with(tmp_path, ["a.jpg", "b.jpg"]), files)
    assert heads_of(samples) == {"a.jpg": heads, "b.jpg": [[199, 99], *HEAD]}
    assert "Not counted: 1 rows with the photo's size" in output


@pytest.mark.parametrize("path", ["night/a.jpg", ".\\images\\Night\\a.jpg"])
def test_a_relative_path_into_another_folder_is_refused(tmp_path, path):
    output = refusal(folder_with(tmp_path, ["day/a.jpg"]), {"l.csv": table(path)})
    assert f"l.csv: names {path}, but the photo of that name is day/a.jpg" in output


def test_a_list_gives_no_split_to_a_namesake_in_another_folder(tmp_path):
    files = {"l.csv": table("a.jpg", "b.jpg"), "test.txt": "night/a.jpg\n"}
    output = refusal(folder_with(tmp_path, ["day/a.jpg", "day/b.jpg"]), files)
    assert "test.txt: names night/a.jpg, but the photo of that name is day/a.jpg" in output


@pytest.mark.parametrize(
    ("files", "reported"),
    [
        ({"l.csv": table("C:\\night\\a.jpg")}, "c:/night/ to day/ (1)"),
        ({"l.csv": table("upload/3/0a1b2c3d-a.jpg")}, "upload/3/ to day/ (1)"),
        ({"night/a.txt": YOLO}, "night/ to day/ (1)"),
        ({"l.csv": table("/home/me/day/a.jpg")}, None),
        ({"l.csv": table("survey/images/day/a.jpg")}, None),
        ({"labels/a.txt": YOLO}, None),
    ],
)
def test_folders_that_prove_nothing_are_reported_if_they_differ(tmp_path, files, reported):
    output, samples = build(folder_with(tmp_path, ["day/a.jpg"]), files)
    assert heads_of(samples) == {"day/a.jpg": HEAD}
    assert re.findall("by name alone: (.*)", output) == ([reported] if reported else [])


@pytest.mark.parametrize(("valid", "split"), [("night.txt", "val"), ("test.txt", "test")])
def test_darknets_settings_state_the_splits(tmp_path, valid, split):
    files = {
        "obj.data": f"classes = 1\r\ntrain  = data/day.txt\r\nvalid=data/{valid}\r\nbackup = backup/\r\n",
        "day.txt": "data/obj/a.jpg\ndata/obj/b.jpg\n",
        valid: "data/obj/c.jpg\n",
    }
    files |= {f"obj/{stem}.txt": YOLO for stem in "abc"}
    samples = build(folder_with(tmp_path, ["obj/a.jpg", "obj/b.jpg", "obj/c.jpg"]), files)[1]
    assert [sample.split for sample in samples] == ["train", "train", split] and not samples.skipped


@pytest.mark.parametrize(
    "files",
    [
        {"l.csv": "image,x,y,Fold\na.jpg,20,30,0\nb.jpg,20,30,1\n"},
        {"l.csv": table("a", "b"), "cv.csv": "image,kfold\na.jpg,0\nb.jpg,1\n"},
    ],
)
def test_a_column_of_folds_is_never_passed_over(tmp_path, files):
    root = folder_with(tmp_path, ["a.jpg", "b.jpg"])
    assert "which fold is for testing" in refusal(root, files)
    assert "Not used: the folds in" in build(root, {"test.txt": "a.jpg\n"})[0]


@pytest.mark.parametrize(("cameras", "in_turn"), [(2, True), (8, True), (3, False)])
def test_interleaved_cameras_are_split_into_blocks_of_time(tmp_path, cameras, in_turn):
    root = tmp_path / "data"
    names = [f"frame_{number:03}.jpg" for number in range(40)]
    camera_of = np.arange(40) % cameras if in_turn else np.random.default_rng(0).integers(0, cameras, 40)
    for camera in range(cameras):
        write_frames(root, np.array(names)[camera_of == camera], camera)
    samples = build(root, {"l.csv": table(*names)})[1]
    assert [sample.name for sample in samples if sample.split == "test"] == names[32:]
    assert not samples.copies()
