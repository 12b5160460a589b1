"""The layers that are for sequences alone. A shape of two axes is a sequence: (steps, channels)."""

from nettrain.layers.sequences.attention import Attention
from nettrain.layers.sequences.neighbors import Neighbors
from nettrain.layers.sequences.recurrent import GRU, LSTM
from nettrain.layers.sequences.tokens import Positions, TokenEmbedding

__all__ = ["GRU", "LSTM", "Attention", "Neighbors", "Positions", "TokenEmbedding"]
