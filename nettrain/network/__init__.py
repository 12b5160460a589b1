"""From a config's entries and the data's signature to shapes, parameters and passes."""

from nettrain.network.entries import Entry, Repeat
from nettrain.network.network import Network, Node, Parameter
from nettrain.network.passes import Inputs, Pass

__all__ = ["Entry", "Inputs", "Network", "Node", "Parameter", "Pass", "Repeat"]
