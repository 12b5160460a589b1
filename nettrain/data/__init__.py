"""Everything between a user's files and `Examples`.

readers/ give one raw form (rows.py). roles.py says what each column is for, and columns.py what its cells
mean. fitting.py and labels.py make the record (encoding.py) from the training rows; features.py applies it.
"""

from nettrain.data.applying import Chunk, read, stream
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.labels import Goal
from nettrain.data.loading import load, load_split
from nettrain.data.readers import Data

__all__ = ["Chunk", "Data", "Dataset", "Encoding", "Goal", "Split", "load", "load_split", "read", "stream"]
