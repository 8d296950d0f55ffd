"""The settings that follow from where a set's labels came from, and where its finder starts. The
rest of training reads only the config."""

from pollen_jax.config import Config
from pollen_jax.detection.general_finder import WEIGHTS
from pollen_jax.errors import InputError
from pollen_jax.losses.objective import class_loss_for
from pollen_jax.runs.packed import packed_config
from pollen_jax.structures import LabelOrigin

KEYS = ("augment.compose", "model.general_finder")
# On a reference slide the background gives the taxon away, so mixed slides are added. Pictures of
# single grains are nothing like a slide, so mixed slides replace them.
_COMPOSE = {"people": "never", "fields": "add", "review": "add", "pictures": "replace"}


def with_origin_resolved(config: Config, origin: LabelOrigin) -> Config:
    """Set those of `KEYS` that are null."""
    if config.model.general_finder and not _can_start_from_general_finder(config):
        raise InputError(
            "model.general_finder=true needs the network of `quick`, with a namer and with "
            "model.weights=imagenet. Set it to null."
        )
    wanted = {
        "augment.compose": _COMPOSE[origin],
        "model.general_finder": _can_start_from_general_finder(config),
    }
    values = config.flat()
    return config.updated({key: wanted[key] for key in KEYS if values[key] is None})


def _can_start_from_general_finder(config: Config) -> bool:
    return (
        config.model.weights == "imagenet"
        and config.finder_is_class_agnostic
        and _layers_of(config) == _layers_of(packed_config(WEIGHTS))
    )


def _layers_of(config: Config) -> tuple[object, ...]:
    """All that decides the shapes of the weights of a finder of one class."""
    model, outputs = config.model, len(class_loss_for(config.loss, 1).initial_bias(1))
    return (
        *(model.backbone, model.backbone_width, model.top_level, model.width),
        *(model.head_depth, model.anchors_per_cell, model.edge_sigma, outputs),
    )
