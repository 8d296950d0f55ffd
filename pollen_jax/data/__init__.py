"""From label files and images to checked sets, TFDS records and batches."""
