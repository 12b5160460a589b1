"""Everything between a user's files and `Examples`.

readers/ give one raw form. columns/ says what each column is for and what its cells mean. inputs/ and
targets/ have a class for each kind, which is fitted on the training rows and applied to any others. splits/
holds rows out, disk/ holds those that memory cannot, and loaders/ puts all that together.
"""

from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.inputs.main import Chunk
from nettrain.data.loaders import load, load_split, read, stream
from nettrain.data.readers import Data
from nettrain.spec import Goal

__all__ = ["Chunk", "Data", "Dataset", "Encoding", "Goal", "Split", "load", "load_split", "read", "stream"]
