"""The entries of a network. A layer does no arithmetic and owns no memory: it appends to a plan."""

from nettrain.layers.activations import Expression, LeakyReLU, PReLU
from nettrain.layers.base import LAYERS, Layer
from nettrain.layers.columns import Columns
from nettrain.layers.concat import Concat
from nettrain.layers.conv import Conv
from nettrain.layers.dense import Dense
from nettrain.layers.dropout import Dropout
from nettrain.layers.flatten import Flatten
from nettrain.layers.forecasting import LagMix, Recent, SeasonalNaive
from nettrain.layers.glu import GLU
from nettrain.layers.heads.base import Head, Supervised
from nettrain.layers.heads.ctc import Ctc
from nettrain.layers.heads.forecast import Forecast
from nettrain.layers.heads.index_learner import IndexLearner
from nettrain.layers.heads.mae import MeanAbsoluteError
from nettrain.layers.heads.mse import MeanSquaredError
from nettrain.layers.heads.multilabel import MultiLabel
from nettrain.layers.heads.neighbors import NearestNeighbors
from nettrain.layers.heads.quantile import Quantile
from nettrain.layers.heads.reconstruct import Reconstruct
from nettrain.layers.heads.softmax import Softmax
from nettrain.layers.norms import BatchNorm, L2Norm, LayerNorm, RMSNorm
from nettrain.layers.patches import Patches
from nettrain.layers.pooling import AveragePool, GlobalPool, MaxPool
from nettrain.layers.sequences import GRU, LSTM, Attention, Neighbors, Positions, TokenEmbedding
from nettrain.layers.upsample import Upsample
from nettrain.layers.whiten import Whiten

__all__ = [
    "GLU",
    "GRU",
    "LAYERS",
    "LSTM",
    "Attention",
    "AveragePool",
    "BatchNorm",
    "Columns",
    "Concat",
    "Conv",
    "Ctc",
    "Dense",
    "Dropout",
    "Expression",
    "Flatten",
    "Forecast",
    "GlobalPool",
    "Head",
    "IndexLearner",
    "L2Norm",
    "LagMix",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "MaxPool",
    "MeanAbsoluteError",
    "MeanSquaredError",
    "MultiLabel",
    "NearestNeighbors",
    "Neighbors",
    "PReLU",
    "Patches",
    "Positions",
    "Quantile",
    "RMSNorm",
    "Recent",
    "Reconstruct",
    "SeasonalNaive",
    "Softmax",
    "Supervised",
    "TokenEmbedding",
    "Upsample",
    "Whiten",
]
