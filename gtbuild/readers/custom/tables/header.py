"""What the names in a table's header mean. A column's meaning is called its role."""

import re
from collections.abc import Mapping, Sequence

from gtbuild.errors import GtbuildError
from gtbuild.readers.custom.marks import words

Roles = dict[str, int]  # Role to column, counted from 0.
_CENTRE = "c{0} {0}c center{0} centre{0} {0}center {0}centre centroid{0} mid{0}"
_POINT = "{0} point{0} pos{0} {0}pos position{0} {0}position coord{0} {0}coord {0}coordinate pixel{0} p{0}"
# Earlier names win where a header has two of a role.
_NAMES = {
    "image": "filename imagename imagefile imagefilename image imagepath filepath file path photo photoname "
    "picture img imgname imgpath imageid imgid",
    "x": f"headx {_CENTRE} {_POINT} col column axis1 spalte x坐标 横坐标 x座標".format("x"),
    "y": f"heady {_CENTRE} {_POINT} row axis0 zeile y坐标 纵坐标 y座標".format("y"),
    "left": "left xmin minx xtl bboxx bboxleft bbleft x0 x1",
    "top": "top ymin miny ytl bboxy bboxtop bbtop y0 y1",
    "right": "right xmax maxx xbr x2 x1",
    "bottom": "bottom ymax maxy ybr y2 y1",
    "width": "bboxwidth boxwidth bbwidth bboxw boxw w width",
    "height": "bboxheight boxheight bbheight bboxh boxh h height",
    "image_width": "imagewidth imgwidth photowidth imagew imgw",
    "image_height": "imageheight imgheight photoheight imageh imgh",
    "class": "class classname label labelname category categoryname classid categoryid type object kind",
    "ignore": "ignore ignored isignore iscrowd",
    "split": "split subset set partition",
    "frame": "frame frameid framenumber frameno time timestamp",
    "view": "view viewid camera cameraid cam folder subfolder directory",
    "person": "person personid pid trackid track identity id",
}
VIA_SHAPE_COLUMN = "region_shape_attributes"
COORDINATES = ("x", "y", "left", "top", "right", "bottom", "width", "height")
_SHAPES = ({"x", "y"}, {"left", "top", "right", "bottom"}, {"left", "top", "width", "height"})


def plain(name: str) -> str:
    """Without letter case, spaces, punctuation or a unit."""
    without_unit = re.sub(r"[\s_(\[]+(px|pixels?)[)\]]?$", "", name[:100].strip().lower())
    return re.sub(r"[\W_]", "", without_unit)


def has_shape(roles: Mapping[str, object]) -> bool:
    """Whether the roles are enough to place a point or a box."""
    return any(shape <= roles.keys() for shape in _SHAPES)


def is_known_header(row: Sequence[str]) -> bool:
    """Whether a row names coordinates, or VIA's column of shapes."""
    return VIA_SHAPE_COLUMN in map(str.lower, row) or has_shape(roles_by_name(row))


def names_a_centre(name: str) -> bool:
    """Whether a name, such as `cx`, says that x is the centre of a box and not its corner."""
    return plain(name) in _CENTRE.format("x").split()


def roles_by_name(header: Sequence[str]) -> Roles:
    """The column of each role that the header names."""
    names = [plain(cell) for cell in header]
    roles: Roles = {}
    for role, known in _NAMES.items():
        free = [names.index(name) for name in known.split() if name in names]
        free = [column for column in free if column not in roles.values()]
        if free:
            roles[role] = free[0]
    if "z" in names and {"left", "top"} <= roles.keys():  # As in MOT, x, y and z are on the ground.
        roles = {role: column for role, column in roles.items() if role not in ("x", "y")}
    if not has_shape(roles):  # Such as `loc_x`, where no other column has an x as a word of its own.
        with_x = [column for column, cell in enumerate(header) if "x" in words(cell[:100])]
        with_y = [column for column, cell in enumerate(header) if "y" in words(cell[:100])]
        if len(with_x) == len(with_y) == 1 and with_x != with_y:
            roles |= {"x": with_x[0], "y": with_y[0]}
    return roles


def roles_as_told(header: Sequence[str], told: Mapping[str, str]) -> Roles | None:
    """The roles that `--columns` gives by name or by number. None when the header lacks one of the names."""
    names = [plain(cell) for cell in header]
    roles = {}
    for role, column in told.items():
        if role not in _NAMES:
            raise GtbuildError(f"--columns knows {', '.join(_NAMES)}, and not {role!r}")
        if column.isdecimal() and int(column) > 0:
            roles[role] = int(column) - 1
        elif plain(column) in names:
            roles[role] = names.index(plain(column))
        else:
            return None
    return roles
