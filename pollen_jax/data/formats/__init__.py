"""Label formats, one to a file. Adding one takes a `Format` and a line in this table."""

from pollen_jax.data.formats.coco import COCO
from pollen_jax.data.formats.csv_labels import CSV
from pollen_jax.data.formats.labelme import LABELME
from pollen_jax.data.formats.voc import VOC
from pollen_jax.data.formats.yolo import YOLO

FORMATS = {"csv": CSV, "coco": COCO, "voc": VOC, "yolo": YOLO, "labelme": LABELME}
