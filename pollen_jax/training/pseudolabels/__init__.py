"""Boxes that the program proposes for images that have only a taxon's name."""
