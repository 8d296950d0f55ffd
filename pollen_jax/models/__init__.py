"""RetinaNet in Flax, as pure functions."""
