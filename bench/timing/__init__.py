"""How onnxc and its peers take turns on one case."""
