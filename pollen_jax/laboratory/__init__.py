"""A laboratory's working folder, in which each sample is added, counted, checked and issued."""
