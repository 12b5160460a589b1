"""Everything nettrain keeps on disk: the run folder, the checkpoint and exported models."""
