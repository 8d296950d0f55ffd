"""The columns of a table of boxes, for labels and detections alike."""

from collections.abc import Sequence
from typing import NamedTuple

from pollen_jax.data.images.names import as_path
from pollen_jax.data.images.suffixes import is_image
from pollen_jax.data.tables import CLASS_HEADINGS, IMAGE_HEADINGS, Row, is_number, locate

COLUMNS = {
    "image": (*IMAGE_HEADINGS, "name"),
    "taxon": (*CLASS_HEADINGS, "taxa", "type", "name", "classid"),
    "x1": ("xmin", "minx", "left", "x0", "bboxx", "bx"),
    "y1": ("ymin", "miny", "top", "y0", "bboxy", "by"),
    "x2": ("xmax", "maxx", "right"),
    "y2": ("ymax", "maxy", "bottom"),
    "x": (),
    "y": (),
    "cx": ("xc", "xcenter", "xcentre", "centerx", "centrex"),
    "cy": ("yc", "ycenter", "ycentre", "centery", "centrey"),
    "bboxwidth": ("boxwidth", "w", "width"),
    "bboxheight": ("boxheight", "h", "height"),
    "score": ("confidence", "conf", "probability"),
    "split": ("set", "subset"),
    "difficult": (),
    "iscrowd": ("crowd",),
}

# The four columns that can give a box, and what they mean. Width and height come last, as
# Roboflow writes the image's under those names.
_SIZE = ("bboxwidth", "bboxheight")
_BOX_COLUMNS = (
    (("x1", "y1", "x2", "y2"), "corners"),
    (("x1", "y1", *_SIZE), "size"),
    (("cx", "cy", *_SIZE), "centre"),
    (("x", "y", *_SIZE), "size"),
)


class BoxTable(NamedTuple):
    header: Row | None
    rows: list[Row]
    columns: dict[str, int]  # keys of COLUMNS
    box: tuple[int, ...]  # the four columns
    layout: str

    def cell(self, row: Row, column: str) -> str:
        return row.get(self.columns.get(column))

    def box_cells(self, row: Row) -> list[str]:
        return [row.get(index) for index in self.box]


def box_table(rows: list[Row]) -> BoxTable | None:
    """Find the columns by the header or, without one, by where four numbers stand."""
    for position, row in enumerate(rows):
        for start, taxon in ((1, 5), (2, 1)):
            if all(is_number(row.get(index)) for index in range(start, start + 4)):
                # Above the first box stand titles, empty slides and perhaps broken rows.
                body = [r for i, r in enumerate(rows) if i >= position or not _is_title(r)]
                box = tuple(range(start, start + 4))
                return BoxTable(None, body, {"image": 0, "taxon": taxon}, box, "corners")
        columns = locate(row, COLUMNS)
        if columns.get("taxon") == columns.get("image"):
            columns.pop("taxon", None)
        for names, layout in _BOX_COLUMNS:
            if {"image", *names} <= columns.keys():
                body = [other for other in rows[position + 1 :] if other.cells != row.cells]
                return BoxTable(row, body, columns, tuple(columns[n] for n in names), layout)
    if rows and all(len(row.cells) == 1 and not _is_title(row) for row in rows):
        return BoxTable(None, rows, {"image": 0, "taxon": 5}, (1, 2, 3, 4), "corners")
    return None


def to_corners(numbers: Sequence[float], layout: str) -> tuple[float, float, float, float]:
    a, b, c, d = numbers
    if layout == "size":
        return a, b, a + c, b + d
    if layout == "centre":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return a, b, c, d


def _is_title(row: Row) -> bool:
    return not is_image(as_path(row.cells[0])) and sum(map(bool, row.cells)) < 5
