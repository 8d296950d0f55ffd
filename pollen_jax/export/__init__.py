"""A detector as an ONNX file, which runs without JAX."""
