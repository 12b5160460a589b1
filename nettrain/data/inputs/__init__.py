"""A file for each kind of input. Nothing outside this folder needs to ask which kind a model has."""
