"""Slides that a program puts together from cut-out grains and drawn clutter."""
