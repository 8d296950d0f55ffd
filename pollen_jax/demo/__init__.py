"""A whole workflow on slides that the program draws itself."""
