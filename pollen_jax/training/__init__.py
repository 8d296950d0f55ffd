"""From a config and a labelled set to a run folder."""
