"""Counting the grains of many images, and the folder of predictions that holds the result."""
