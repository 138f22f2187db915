"""The kit, which checks and times onnxc on a machine with a card: see bench/README.md."""
