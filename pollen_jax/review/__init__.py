"""Grains for a person to check, the decisions on them, and the page that shows both."""
