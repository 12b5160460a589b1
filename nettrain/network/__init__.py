"""From a config's entries and the data's signature to shapes, parameters and passes."""

from nettrain.network.ensemble import Ensemble, inference_pass
from nettrain.network.entries import Entry, Repeat
from nettrain.network.network import Network, Node, Parameter
from nettrain.network.passes import Pass

__all__ = ["Ensemble", "Entry", "Network", "Node", "Parameter", "Pass", "Repeat", "inference_pass"]
