"""From pixels to grains."""
