"""JHU-CROWD++: a line `x y w h occlusion blur` for each head."""

import numpy as np

from gtbuild.errors import GtbuildError
from gtbuild.points import as_points, check_head_count
from gtbuild.readers.label_file import box_sizes, read_text
from gtbuild.records import Labels


def read_jhu(path: str) -> Labels:
    """One photo's (N, 2) points and (N,) box sizes, in pixels."""
    lines = read_text(path).rstrip().splitlines()
    check_head_count(len(lines))
    rows = []
    for number, line in enumerate(lines, 1):
        cells = line.split()
        if not cells:
            continue
        try:
            x, y, width, height = map(float, cells[:4])
        except ValueError:
            raise GtbuildError(f"row {number} does not start with `x y w h`: {line[:60]!r}") from None
        rows.append((x, y, width, height))
    table = np.array(rows).reshape(-1, 4)
    return Labels(as_points(table[:, :2]), box_sizes(table[:, 2:]))
