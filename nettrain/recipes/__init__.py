"""What `nettrain init` writes: a recipe for each kind of input. `survey/` measures the data for them."""
