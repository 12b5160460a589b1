"""Everything between a user's files and `Examples`.

readers/ give one raw form. columns/ says what each column is for and what its cells mean. encoding/ fits the
record on the training rows and applies it to any others. disk/ holds the rows that memory cannot.
"""

from nettrain.data.applying import read, stream
from nettrain.data.dataset import Chunk, Dataset, Split
from nettrain.data.encoding.record import Encoding
from nettrain.data.loading import load, load_split
from nettrain.data.readers import Data
from nettrain.spec import Goal

__all__ = ["Chunk", "Data", "Dataset", "Encoding", "Goal", "Split", "load", "load_split", "read", "stream"]
