"""The parts of `check-gpu`. They need no network, TFDS or pycocotools."""
