"""What the XML formats share."""

from pathlib import Path
from xml.etree import ElementTree

import defusedxml.ElementTree

from pollen_jax.data.labels.source import Source
from pollen_jax.errors import InputError


def parse_xml(source: Source, path: Path) -> ElementTree.Element:
    """With its tags in lower case, and without their namespaces."""
    content = source.text(path) if source.options.encoding else path.read_bytes()
    try:
        root = defusedxml.ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(
            f"{source.name(path)} cannot be read as XML ({error}). Save it again from the "
            "labelling tool or, if it is not UTF-8, pass --encoding."
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
