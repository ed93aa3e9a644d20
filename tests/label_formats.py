"""The same boxes, as each labelling tool writes them. A box is centre x, centre y, width and height."""

import csv
import io
import json
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import openpyxl
from scipy.io import savemat


def _bytes(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def _stem(name):
    return name.rpartition(".")[0]


def _corners(box):
    x, y, width, height = box
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def as_excel(rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    return _bytes(book.save)


def table_rows(photos, boxed):
    header = ["image", "xmin", "ymin", "xmax", "ymax"] if boxed else ["image", "x", "y"]
    return [
        header,
        *([name, *(_corners(b) if boxed else b[:2])] for name, boxes in photos.items() for b in boxes),
    ]


def coco(photos, size_wh, boxed):
    images = [
        {"id": n, "file_name": f"images/{name}", "width": size_wh[0], "height": size_wh[1]}
        for n, name in enumerate(photos)
    ]
    annotations = [
        {"image_id": n, "category_id": 7, "iscrowd": 0}
        | ({"bbox": [*_corners(box)[:2], *box[2:]]} if boxed else {"keypoints": [*box[:2], 2]})
        for n, boxes in enumerate(photos.values())
        for box in boxes
    ]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 7, "name": "head"}]}
    return {"instances.json": json.dumps(content)}


def cvat(photos, size_wh, boxed):
    def shapes(boxes):
        if not boxed:
            points = ";".join(f"{x},{y}" for x, y, *_ in boxes)
            return f'<points label="head" points="{points}"/><tag label="day"/>'
        return "".join(
            '<box label="head" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(*_corners(b)) for b in boxes
        )

    size = f'width="{size_wh[0]}" height="{size_wh[1]}"'
    images = (
        f'<image name={quoteattr(name)} subset="default" {size}>{shapes(b)}</image>'
        for name, b in photos.items()
    )
    return {"annotations.xml": f"<annotations><version>1.1</version>{''.join(images)}</annotations>"}


def label_studio(photos, size_wh, boxed, minimal=False):
    size = {"original_width": size_wh[0], "original_height": size_wh[1]}

    def value(box):
        x, y, width, height = (
            np.array([*(_corners(box) if boxed else box)[:2], *box[2:]]) * 100 / (size_wh * 2)
        ).tolist()
        if boxed:
            return {
                "x": x,
                "y": y,
                "width": width,
                "height": height,
                "rotation": 0,
                "rectanglelabels": ["head"],
            }
        return {"x": x, "y": y, "width": 0.3, "keypointlabels": ["head"]}

    def task(name, boxes):
        link = f"/data/upload/3/0a1b2c3d-{name.replace(' ', '_')}"
        if minimal:
            return {"image": link, "annotation_id": 1, "label": [value(box) | size for box in boxes]}
        results = [{"id": f"r{n}", "value": value(box), **size} for n, box in enumerate(boxes)]
        return {
            "data": {"image": link},
            "annotations": [{"result": [], "was_cancelled": True}, {"result": results}],
        }

    return {"project.json": json.dumps([task(*item) for item in photos.items()])}


def labelme(photos, size_wh, boxed):
    def shape(box):
        points = [_corners(box)[2:], _corners(box)[:2]] if boxed else [box[:2]]
        return {"label": "head", "points": points, "shape_type": "rectangle" if boxed else "point"}

    size = {"imageWidth": size_wh[0], "imageHeight": size_wh[1]}
    return {
        f"{_stem(name)}.json": json.dumps(
            {"shapes": list(map(shape, boxes)), "imagePath": f"..\\{name}", **size}
        )
        for name, boxes in photos.items()
    }


def via(photos, size_wh, boxed, version=2):
    def shape(box):
        if boxed:
            return {
                "name": "rect",
                **dict(zip(("x", "y", "width", "height"), (*_corners(box)[:2], *box[2:]), strict=True)),
            }
        return {"name": "point", "cx": box[0], "cy": box[1]}

    if version == "csv":
        rows = [
            [name, 9, "{}", json.dumps(shape(box)), "{}"] for name, boxes in photos.items() for box in boxes
        ]
        header = ["#filename", "file_size", "file_attributes", "region_shape_attributes", "region_attributes"]
        return {"via.csv": as_csv([header, *rows])}
    entries = {}
    for name, boxes in photos.items():
        regions = [{"shape_attributes": shape(box), "region_attributes": {}} for box in boxes]
        entries[f"{name}9"] = {
            "filename": name,
            "regions": regions if version == 2 else dict(enumerate(regions)),
        }
    return {
        "via.json": json.dumps(
            {"_via_settings": {}, "_via_img_metadata": entries} if version == 2 else entries
        )
    }


def voc(photos, size_wh, boxed):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    box = f"<object><name>head</name><bndbox>{corners}</bndbox></object>"
    size = "<size><width>{}</width><height>{}</height></size>".format(*size_wh)
    return {
        f"Annotations/{_stem(name)}.xml": f"<annotation><filename>old {escape(name)}</filename>{size}"
        f"{''.join(box.format(*_corners(b)) for b in boxes)}</annotation>"
        for name, boxes in photos.items()
    }


def yolo(photos, size_wh, boxed):
    def lines(boxes):
        return "".join(
            "0 {:.9f} {:.9f} {:.9f} {:.9f}\n".format(*np.divide(box, size_wh * 2)) for box in boxes
        )

    return {"labels/classes.txt": "head\n"} | {
        f"labels/{_stem(name)}.txt": lines(b) for name, b in photos.items()
    }


def _yolo_rows(row, settings=""):
    """A writer whose rows hold the (x, y) pairs that `row` makes of a box, with any numbers after them."""

    def line(box, size_wh):
        pairs, more = row(box)
        return " ".join(map(str, [0, *np.divide(pairs, size_wh).round(9).ravel(), *more])) + "\n"

    return lambda photos, size_wh, boxed: (
        {"data.yaml": f"names: [head]\n{settings}"}
        | {f"labels/{_stem(name)}.txt": "".join(line(b, size_wh) for b in photos[name]) for name in photos}
    )


def _outline(box):
    left, top, right, bottom = _corners(box)
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _left_top_size(box):
    return [*_corners(box)[:2], *box[2:]]


def cclabeler(photos, size_wh, boxed):
    def content(name, boxes):
        points = [] if boxed else [{"x": x, "y": y} for x, y, *_ in boxes]
        corners = [dict(zip(("sx", "sy", "ex", "ey"), _corners(b), strict=True)) for b in boxes if boxed]
        return json.dumps({"img_id": name, "human_num": len(boxes), "boxes": corners, "points": points})

    return {f"jsons/{_stem(name)}.json": content(name, boxes) for name, boxes in photos.items()}


def crowdhuman(photos, size_wh, boxed):
    def line(name, boxes):
        people = [{"tag": "person", "hbox": _left_top_size(b), "fbox": [0, 0, 9, 40]} for b in boxes]
        return json.dumps({"ID": _stem(name), "gtboxes": people}) + "\n"

    return {"annotation.odgt": "".join(line(*item) for item in photos.items())}


def cvat_masks(photos, size_wh, boxed):
    mask = '<mask label="head" rle="0, 9" left="{}" top="{}" width="{}" height="{}"/>'
    images = (
        f"<image name={quoteattr(name)}>{''.join(mask.format(*_left_top_size(b)) for b in boxes)}</image>"
        for name, boxes in photos.items()
    )
    return {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"}


def _tracks(photos):
    """The boxes of each person by frame number, which is the photo's name."""
    tracks = {}
    for name, boxes in photos.items():
        for person, box in enumerate(boxes, 1):
            tracks.setdefault(person, {})[int(_stem(name))] = box
    return tracks


def cvat_tracks(photos, size_wh, boxed):
    shape = '<box frame="{}" outside="0" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    tracks = (
        f'<track id="{person}" label="head">{"".join(shape.format(n, *_corners(boxes[n])) for n in boxes)}'
        "</track>"
        for person, boxes in _tracks(photos).items()
    )
    return {"annotations.xml": f"<annotations>{''.join(tracks)}</annotations>"}


def mot(photos, size_wh, boxed):
    rows = [
        [frame + 1, person, *_left_top_size(box), 1, -1, -1, -1]
        for person, boxes in _tracks(photos).items()
        for frame, box in boxes.items()
    ]
    return {"gt/gt.txt": as_csv(rows)}


def mall(photos, size_wh, boxed):
    frames = np.empty((1, len(photos)), object)
    frames[0] = [{"loc": np.array(boxes)[:, :2]} for boxes in photos.values()]
    return {"video_gt.mat": _bytes(lambda file: savemat(file, {"frame": frames}))}


def _one_file_each(suffix, write):
    return lambda photos, size_wh, boxed: {
        suffix.format(_stem(name)): write(name, b, boxed) for name, b in photos.items()
    }


WRITERS = {
    "csv": lambda photos, size_wh, boxed: {"labels.csv": as_csv(table_rows(photos, boxed))},
    "headerless tsv": lambda photos, size_wh, boxed: {
        "labels.tsv": as_csv(table_rows(photos, boxed)[1:], "\t")
    },
    "excel": lambda photos, size_wh, boxed: {
        "labels.xlsx": as_excel([["Survey"], [], *table_rows(photos, boxed)])
    },
    "csv each": _one_file_each(
        "{}.csv", lambda name, b, boxed: as_csv(row[1:] for row in table_rows({name: b}, boxed))
    ),
    "txt each": _one_file_each(
        "gt/{}.txt", lambda name, b, boxed: as_csv((row[1:] for row in table_rows({name: b}, boxed)[1:]), " ")
    ),
    "npy": _one_file_each(
        "{}.npy",
        lambda name, b, boxed: _bytes(
            lambda file: np.save(file, [row[1:] for row in table_rows({name: b}, boxed)[1:]])
        ),
    ),
    "mat": _one_file_each(
        "GT_{}.mat", lambda name, b, boxed: _bytes(lambda file: savemat(file, {"heads": np.array(b)[:, :2]}))
    ),
    "coco": coco,
    "cvat": cvat,
    "label-studio": label_studio,
    "label-studio min": lambda *arguments: label_studio(*arguments, minimal=True),
    "labelme": labelme,
    "via 1": lambda *arguments: via(*arguments, version=1),
    "via 2": via,
    "via csv": lambda *arguments: via(*arguments, version="csv"),
    "voc": voc,
    "yolo": yolo,
}
# These take photos that are called 0.jpg, 1.jpg and so on.
ALL_WRITERS = WRITERS | {
    "yolo pose": _yolo_rows(lambda box: ([box[:2], box[2:], box[:2]], [2]), "kpt_shape: [1, 3]\n"),
    "yolo polygons": _yolo_rows(lambda box: ([*_outline(box), (_corners(box)[0], box[1])], [])),
    "yolo oriented": _yolo_rows(lambda box: (_outline(box), [])),
    "cclabeler": cclabeler,
    "crowdhuman": crowdhuman,
    "cvat masks": cvat_masks,
    "cvat tracks": cvat_tracks,
    "mot": mot,
    "mall": mall,
}
