"""Pure array functions on boxes, anchors and images."""
