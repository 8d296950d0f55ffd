"""QuPath's GeoJSON: one file for each image, named like it, with outlines in its pixels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pollen_jax.data.labels.json_files import json_files_with, records
from pollen_jax.data.labels.source import Entry, Format, Labels, Source, around, shortest
from pollen_jax.data.tables import number
from pollen_jax.errors import InputError
from pollen_jax.files import read_json, write_json
from pollen_jax.structures import Box, LabelledSet

IGNORE = "Ignore*"  # In QuPath, a class whose name ends with a star is left out of measurements.


def label_files(source: Source) -> list[Path]:
    return [*source.with_suffix(".geojson"), *json_files_with(source, "Feature", "geometry")]


def read(source: Source, paths: list[Path]) -> Labels:
    labels = Labels()
    for path in paths:
        with source.collecting():
            name, boxes = source.name(path), list[Box]()
            content = read_json(path, source.options.encoding)
            for position, feature in enumerate(_features(content, name), start=1):
                with source.collecting():
                    boxes += _boxes(feature, f"{name}, object {position}", source)
            # QuPath takes .ome.tif for one ending.
            field = source.require([f"{path.stem}.ome", path.stem], path, name)
            labels.entries.append(Entry(field, path, boxes))
    return labels


def _features(content: Any, origin: str) -> Iterator[dict[str, Any]]:
    """QuPath writes a collection, a list or one feature, and may nest an object's children."""
    if isinstance(content, list) or (isinstance(content, dict) and "geometry" in content):
        content = {"features": content if isinstance(content, list) else [content]}
    for feature in records(content, "features", origin):
        yield feature
        if isinstance(properties := feature.get("properties"), dict):
            yield from _features(properties.get("childObjects", []), origin)


def _boxes(feature: dict[str, Any], origin: str, source: Source) -> list[Box]:
    try:
        classification = (feature.get("properties") or {}).get("classification") or {}
        if not isinstance(taxon := classification, str):
            taxon = str(classification.get("name") or ": ".join(classification.get("names", ())))
        kind, coordinates = feature["geometry"]["type"], feature["geometry"].get("coordinates")
        if kind not in ("Polygon", "MultiPolygon"):
            source.problems.warn(f"{origin}: '{taxon}' is a {kind}, not a box, and is left out.")
            return []
        # The first ring of each polygon is its outline, and the others are holes.
        outlines = [p[0] for p in (coordinates if kind == "MultiPolygon" else [coordinates])]
        edges = [around((number(x, origin), number(y, origin)) for x, y, *_ in o) for o in outlines]
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{origin} is not as QuPath writes it. Export it again.") from error
    if not taxon or taxon == "Region*":
        source.problems.warn(f"{origin} has no taxon. It is taken for a region, and is left out.")
        return []
    if len(edges) > 1:
        source.problems.warn(f"{origin}: each of its {len(edges)} parts is taken for a grain.")
    return [
        Box(*box, taxon, "ignored" if taxon.endswith("*") else "grain", origin) for box in edges
    ]


def feature_of(box: Box, **measurements: float) -> dict[str, Any]:
    x1, y1, x2, y2 = map(shortest, box[:4])
    name = box.taxon if box.role == "grain" else IGNORE
    properties = {"objectType": "annotation", "classification": {"name": name}}
    return {
        "type": "Feature",
        "geometry": {
            "type": "Polygon",
            "coordinates": [[[x1, y1], [x2, y1], [x2, y2], [x1, y2], [x1, y1]]],
        },
        "properties": properties | ({"measurements": measurements} if measurements else {}),
    }


def write_features(features: list[dict[str, Any]], path: Path) -> None:
    write_json(path, {"type": "FeatureCollection", "features": features})


def write(data: LabelledSet, folder: Path) -> None:
    for image in data.images:
        path = (folder / "labels" / image.name).with_suffix(".geojson")
        write_features([feature_of(box) for box in image.boxes], path)


GEOJSON = Format(label_files, read, write, ("grain", "ignored"))
