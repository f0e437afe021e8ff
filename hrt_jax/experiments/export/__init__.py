"""A finished run as one ONNX file. Only `export` loads without the extra `onnx`."""
