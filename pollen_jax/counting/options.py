"""What the user can say about a search for grains."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    microns_per_pixel: float | None = None
    """The images' own, in place of what their files state; 0 if it is unknown."""

    region: str | None = None
    """Count only the grains whose middles lie in x1,y1,x2,y2, in pixels."""

    stack_pattern: str | None = None
    """A regular expression for the part of a file's name that numbers focal planes: '_z[0-9]+'."""

    threshold: tuple[str, ...] = ()
    """In place of the model's: a probability such as 0.4, or TAXON=0.4. May be repeated."""

    pictures: bool = True
    """Draw each image with its boxes and counts. Whole slides get none."""
    qupath: bool = False
    """Also write each image's grains as GeoJSON, to drag onto that image in QuPath."""

    shared: bool = field(default=False, repr=False)  # The repr tells one count from another.
    """Share the work with all processes that run this command. If it is done, do nothing."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(SearchOptions):
    scale: float | None = None
    """Grains' width in pixels over that in the training files: 1 if the same, 2 if twice."""

    training_microns_per_pixel: float | None = None
    """That of the training files, if they did not state it and the run was not given it."""


@dataclass(frozen=True, kw_only=True)
class FindOptions(SearchOptions):
    diameter: float | None = None
    """A typical grain's width in pixels. Without it, that is estimated from the images."""
