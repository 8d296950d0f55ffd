"""One file for each command. Each returns values, and the command line prints them."""
