"""Opening a command's DATA, which may be a folder for each taxon with no boxes yet."""

import functools

from pollen_jax.data.opening import open_data
from pollen_jax.data.options import DataOptions
from pollen_jax.data.problems import Problems
from pollen_jax.structures import LabelledSet


def _proposed(data: LabelledSet, options: DataOptions, problems: Problems) -> LabelledSet:
    # The networks are slow to load, and a set with label files has no need of them.
    from pollen_jax.training.pseudolabels.proposals import proposed

    return proposed(data, options, problems)


open_any = functools.partial(open_data, propose=_proposed)
