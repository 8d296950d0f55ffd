"""A second door to the workflows: one working folder, served to a browser on this machine."""
