"""The engines of cuDNN that are known to be faulty, and that its heuristics propose all the same."""

from nettrain.backends.cuda.runtime.libraries import Version
from nettrain.plan.images import Convolve, InputGradient, WeightGradient


def faulty_engines(capability: Version, cudnn: Version, cublas: Version) -> dict[type, tuple[int, ...]]:
    """Their numbers, for each kind of convolution that has any."""
    # They call a cuBLASLt kernel that makes illegal memory accesses (pytorch/pytorch#190112 and #191701).
    if capability[0] == 12 and cublas < (13, 6, 1):
        return dict.fromkeys((Convolve, InputGradient, WeightGradient), (58, 63))
    # Its results change from run to run (pytorch/pytorch#188318 and #189483).
    if capability == (8, 6) and (9, 23, 1) <= cudnn < (9, 24):
        return {Convolve: (5,)}
    return {}
