"""Run an ONNX graph."""
