"""Label formats, one to a file. Adding one takes a `Format` and a line in this table."""

from pollen_jax.data.labels.coco import COCO
from pollen_jax.data.labels.csv_labels import CSV
from pollen_jax.data.labels.geojson import GEOJSON
from pollen_jax.data.labels.labelme import LABELME
from pollen_jax.data.labels.ndpa import NDPA
from pollen_jax.data.labels.voc import VOC
from pollen_jax.data.labels.yolo import YOLO

FORMATS = {
    "csv": CSV,
    "coco": COCO,
    "voc": VOC,
    "yolo": YOLO,
    "labelme": LABELME,
    "geojson": GEOJSON,
    "ndpa": NDPA,
}
