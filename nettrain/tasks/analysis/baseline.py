"""What a model must beat: answering the training rows' commonest class, or their mean, every time."""

from nettrain.data import Dataset
from nettrain.layers import Head
from nettrain.layers.heads.evaluation import Prior


def prior_of(head: Head, dataset: Dataset) -> Prior:
    """What the head's baseline needs to know of the training rows."""
    signature = dataset.encoding.signature
    examples = dataset.train.examples.by_answer(signature.target)
    return head.for_signature(signature).prior(examples, signature.target)
