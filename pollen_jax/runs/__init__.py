"""The run folder: config, description, checkpoints and metrics."""
