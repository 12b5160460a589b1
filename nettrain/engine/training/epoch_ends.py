"""What the host wants after an epoch, queued behind its steps, so that the next epoch can be queued too."""

from dataclasses import dataclass

from nettrain.backends.base import Readable
from nettrain.engine.engine import Arrays
from nettrain.engine.inference.scorer import Scorer
from nettrain.engine.training.trainer import Trainer
from nettrain.layers.heads.scores import Score


class EpochEnds:
    """Queues the work that ends an epoch, for a single network in one process.

    At most two may be queued and not yet read.
    """

    def __init__(self, trainer: Trainer, scorer: Scorer | None, with_weights: bool) -> None:
        self.trainer, self.scorer = trainer, scorer
        self.diverged = trainer.settings[0].diverged
        accumulators = [step.accumulator for step in trainer.steps] + (scorer.accumulators if scorer else [])
        totals = [accumulator.tensor for accumulator in accumulators]
        others = [self.diverged, *(scorer.kept.values() if scorer else ())]
        others += [parameter.tensor for parameter in trainer.engine.network.parameters if with_weights]
        self._snapshot = trainer.engine.backend.snapshots(totals + others, cleared=totals)

    def queue(self) -> "EpochEnd":
        if self.scorer:
            self.scorer.start()
        return EpochEnd(self, self._snapshot())


@dataclass(frozen=True)
class EpochEnd:
    """Answers as the trainer, the scorer and the engine would have at that moment."""

    _of: EpochEnds
    _snapshot: Readable

    def finite(self) -> bool:
        return not self._snapshot.read_all([self._of.diverged])[0][0]

    def finish_epoch(self) -> Score:
        return self._of.trainer.take_score(self._snapshot)

    def validation(self) -> Score:
        assert self._of.scorer
        return self._of.scorer.finish(self._snapshot)

    def weights(self) -> Arrays:
        return self._of.trainer.engine.weights(self._snapshot)
