"""What the names in a table's header mean."""

import re
from collections.abc import Mapping, Sequence

from gtbuild.errors import GtbuildError

Roles = dict[str, int]  # Role to column, counted from 0.
_CENTRE = "c{0} {0}c center{0} centre{0} {0}center {0}centre centroid{0} mid{0}"
_POINT = (
    "{0} point{0} head{0} pos{0} {0}pos position{0} {0}position coord{0} {0}coord {0}coordinate pixel{0} p{0}"
)
# Earlier names win where a header has two of a role.
_NAMES = {
    "image": "filename imagename imagefile imagefilename image imagepath filepath file path photo photoname "
    "picture img imgname imgpath imageid imgid",
    "x": f"{_CENTRE} {_POINT}".format("x") + " col column axis1",
    "y": f"{_CENTRE} {_POINT}".format("y") + " row axis0",
    "left": "left xmin minx xtl bboxx bboxleft x0 x1",
    "top": "top ymin miny ytl bboxy bboxtop y0 y1",
    "right": "right xmax maxx xbr x2 x1",
    "bottom": "bottom ymax maxy ybr y2 y1",
    "width": "bboxwidth boxwidth bboxw boxw w width",
    "height": "bboxheight boxheight bboxh boxh h height",
    "image_width": "imagewidth imgwidth photowidth imagew imgw",
    "image_height": "imageheight imgheight photoheight imageh imgh",
    "class": "class classname label labelname category categoryname classid categoryid type object kind",
    "split": "split subset set partition",
    "frame": "frame frameid framenumber frameno time timestamp",
    "view": "view viewid camera cameraid cam",
    "person": "person personid pid trackid track identity id",
}
ROLES = tuple(_NAMES)
COORDINATES = ("x", "y", "left", "top", "right", "bottom", "width", "height")
SHAPES = (("x", "y"), ("left", "top", "right", "bottom"), ("left", "top", "width", "height"))


def plain(name: str) -> str:
    """Without letter case, spaces, punctuation or a unit."""
    return re.sub(r"[\W_]", "", re.sub(r"[\s_(\[]+(px|pixels?)[)\]]?$", "", name[:100].strip().lower()))


def has_shape(roles: Mapping[str, object]) -> bool:
    return any(set(shape) <= roles.keys() for shape in SHAPES)


def names_a_centre(name: str) -> bool:
    return plain(name) in _CENTRE.format("x").split()


def roles_by_name(header: Sequence[str]) -> Roles:
    names, roles = [plain(cell) for cell in header], dict[str, int]()
    for role, known in _NAMES.items():
        if name := next(
            (n for n in known.split() if n in names and names.index(n) not in roles.values()), None
        ):
            roles[role] = names.index(name)
    if not has_shape(roles):  # Such as `loc_x`, where no other column has an x as a word of its own.
        words = [re.split(r"[\W_]+", cell[:100].lower()) for cell in header]
        x, y = ([at for at, own in enumerate(words) if axis in own] for axis in "xy")
        roles |= {"x": x[0], "y": y[0]} if len(x) == len(y) == 1 and x != y else {}
    return roles


def roles_as_told(header: Sequence[str], columns: Mapping[str, str]) -> Roles | None:
    """None when the header lacks one of the names."""
    names, roles = [plain(cell) for cell in header], {}
    for role, column in columns.items():
        if role not in ROLES:
            raise GtbuildError(f"--columns knows {', '.join(ROLES)}, and not {role!r}")
        if column.isdecimal() and int(column) > 0:
            roles[role] = int(column) - 1
        elif plain(column) in names:
            roles[role] = names.index(plain(column))
        else:
            return None
    return roles
