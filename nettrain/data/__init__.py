"""Everything between a user's files and `Examples`.

readers/ give one raw form. columns/ says what each column is for and what its cells mean. inputs/ and
targets/ have a class for each kind, which is fitted on the training rows and applied to any others. splits/
holds rows out, and disk/ holds those that memory cannot.
"""

from nettrain.data.applying import read, stream
from nettrain.data.dataset import Dataset, Split
from nettrain.data.encoding import Encoding
from nettrain.data.inputs.main import Chunk
from nettrain.data.loading import load, load_split
from nettrain.data.readers import Data
from nettrain.spec import Goal

__all__ = ["Chunk", "Data", "Dataset", "Encoding", "Goal", "Split", "load", "load_split", "read", "stream"]
