"""Train a neural network from ten lines of YAML, on a GPU or a CPU."""
