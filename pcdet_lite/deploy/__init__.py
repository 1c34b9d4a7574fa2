"""Export a detector as graphs of standard ONNX operators. Its modules need the `export` extra."""
