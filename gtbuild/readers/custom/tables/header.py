"""What the names in a table's header mean. A column's meaning is called its role."""

import re
from collections.abc import Mapping, Sequence

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import NotLabelsError
from gtbuild.readers.custom.splits import names_a_split_column
from gtbuild.readers.custom.tables.numbers import count_numbers
from gtbuild.readers.label_file import check_decoded

Roles = dict[str, int]  # Role to column, counted from 0.
CENTRE_NAMES = (
    "c{0} {0}c center{0} centre{0} {0}center {0}centre centroid{0} mid{0} headcenter{0} headcentre{0} "
    "boxcenter{0} bboxcenter{0}"
)
_POINT = (
    "{0} point{0} {0}point pos{0} {0}pos position{0} {0}position loc{0} {0}loc location{0} {0}location "
    "coord{0} {0}coord coordinate{0} {0}coordinate {0}koordinate {0}value pixel{0} {0}pixel p{0} "
    "img{0} {0}img image{0} {0}image click{0} dot{0} marker{0} keypoint{0} kp{0} {0}head"
)
_ANNOTATOR = (
    "annotator labeller labeler rater coder observer worker volunteer user author who "
    "annotatedby labelledby labeledby createdby"
)
# Earlier names win where a header has two of a role.
_NAMES = {
    "image": "filename imagename imagefile imagefilename image imagepath filepath file path photo photoname "
    "picture img imgname imgpath imageid imgid",
    "x": f"headx {CENTRE_NAMES} {_POINT} col column axis1 spalte x坐标 横坐标 x座標".format("x"),
    "y": f"heady {CENTRE_NAMES} {_POINT} row axis0 zeile y坐标 纵坐标 y座標".format("y"),
    "left": "left xmin minx xtl bboxx bboxleft bbleft x0 x1",
    "top": "top ymin miny ytl bboxy bboxtop bbtop y0 y1",
    "right": "right xmax maxx xbr x2 x1",
    "bottom": "bottom ymax maxy ybr y2 y1",
    "width": "bboxwidth boxwidth bbwidth bboxw boxw bw w width breite 宽 幅",
    "height": "bboxheight boxheight bbheight bboxh boxh bh h height höhe 高 高さ",
    "image_width": "imagewidth imgwidth photowidth imagew imgw",
    "image_height": "imageheight imgheight photoheight imageh imgh",
    "class": "class classname label labelname category categoryname classid categoryid type object kind "
    "ishead",
    "ignore": "ignore ignored isignore iscrowd deleted isdeleted",
    "split": "split subset set partition",
    "frame": "frame frameid framenumber frameno time timestamp",
    "view": "view viewid camera cameraid cam folder subfolder directory",
    "person": "person personid pid trackid track identity id",
    "annotator": " ".join(f"{word} {word}id {word}name" for word in _ANNOTATOR.split()),
}
VIA_SHAPE_COLUMN = "region_shape_attributes"
COORDINATES = ("x", "y", "left", "top", "right", "bottom", "width", "height")
_SHAPES = ({"x", "y"}, {"left", "top", "right", "bottom"}, {"left", "top", "width", "height"})


def plain(name: str) -> str:
    """Without letter case, spaces, punctuation or `px`. A percent sign stays: such numbers are no pixels."""
    without_unit = re.sub(r"[\s_(\[]+(px|pixels?)[)\]]?$", "", name[:100].strip().lower())
    return re.sub(r"[^\w%]|_", "", without_unit)


def _as_known(name: str) -> str:
    return "split" if names_a_split_column(name[:100]) else plain(name)


def has_shape(roles: Mapping[str, object]) -> bool:
    """Whether the roles are enough to place a point or a box."""
    return any(shape <= roles.keys() for shape in _SHAPES)


def is_known_header(row: Sequence[str]) -> bool:
    """Whether a row names coordinates, VIA's column of shapes, or photos and their splits."""
    roles = roles_by_name(row) if count_numbers(row) < min(len(row), 2) else {}
    return has_shape(roles) or {"image", "split"} <= roles.keys() or VIA_SHAPE_COLUMN in map(str.lower, row)


def roles_by_name(header: Sequence[str]) -> Roles:
    """The column of each role that the header names."""
    names = [_as_known(cell) for cell in header]
    roles: Roles = {}
    for role, known in _NAMES.items():
        free = [names.index(name) for name in known.split() if name in names]
        free = [column for column in free if column not in roles.values()]
        if free:
            roles[role] = free[0]
    if "z" in names and {"left", "top"} <= roles.keys():  # As in MOT, x, y and z are on the ground.
        roles = {role: column for role, column in roles.items() if role not in ("x", "y")}
    return roles


def roles_of(header: Sequence[str], told: Mapping[str, str]) -> Roles:
    """The roles that `--columns` gives by name or by number, and then those that the header names."""
    names = [plain(cell) for cell in header]
    roles = {}
    for role, given in told.items():
        if role not in _NAMES:
            raise GtbuildError(f"--columns knows {', '.join(_NAMES)}, and not {role!r}")
        if not re.fullmatch(r"0*[1-9]\d*", given) and plain(given) not in names:
            check_decoded(" ".join(header))
            raise NotLabelsError(f"has no header with the names in --columns ({', '.join(told.values())})")
        roles[role] = int(given) - 1 if given.isdecimal() and int(given) else names.index(plain(given))
    if not has_shape(roles) and ({"x3", "y3"} <= set(names) or {"x", "y", "x2", "y2"} <= set(names)):
        raise GtbuildError(
            "has several points in a row. Give each head a row, or name the corners of a box with --columns "
            "left=N,top=N,right=N,bottom=N"
        )
    settled = {*roles, *COORDINATES} if has_shape(roles) else set(roles)
    names = [_as_known(cell) for cell in header]
    for role, column in roles_by_name(header).items():
        if role not in settled and column not in roles.values():
            if names.count(names[column]) > 1:
                raise GtbuildError(
                    f"has two columns named {names[column]}, or to that effect; keep one, or use --columns"
                )
            roles[role] = column
    return roles
