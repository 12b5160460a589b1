"""Scores and outputs of a network as it stands, always in float32."""
