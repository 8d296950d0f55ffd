"""The screens of what holds for all samples."""

from pollen_jax.app.screens.paging import Content, Query
from pollen_jax.app.state import AppState
from pollen_jax.files import escaped, lies_in


def taxa(state: AppState, query: Query) -> Content:
    lab = state.lab
    runs = filter(None, map(lab.run, lab.run_names()[:5]))  # A command may have made them.
    lab.list_taxa(taxon for run in runs for taxon in run.info.taxa)
    return {"settings": lab.settings(), "taxa": lab.settings().listed_taxa()}


def laboratory(state: AppState, query: Query) -> Content:
    links = (sample.path for sample in state.lab.samples.all() if sample.path.is_symlink())
    return {"linked": [escaped(path.name) for path in links if not lies_in(path, state.lab.root)]}
