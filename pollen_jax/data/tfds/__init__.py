"""Labelled sets as TFDS records. Only this package and `builders` load TFDS."""
