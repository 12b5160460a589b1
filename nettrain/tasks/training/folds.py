"""Training under `train.folds` or `train.blend`, and the out-of-fold predictions that it leaves."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from nettrain.config import with_setting
from nettrain.config.blend import combinations
from nettrain.config.yaml_text import one_line
from nettrain.engine import Engine, training_bytes
from nettrain.engine.engine import Arrays
from nettrain.engine.folds import FoldTrainer, Setting
from nettrain.engine.inference.outputs import OutputJudge, Outputs
from nettrain.engine.training.epoch_ends import EpochEnd
from nettrain.network.sharing import SHARED, share, shared_of
from nettrain.notes import note, warn
from nettrain.ranks import require_alone
from nettrain.storage.checkpoint import Checkpoint
from nettrain.storage.formats import Json, Tensors
from nettrain.storage.members import member_network, members_of
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RunWriter
from nettrain.tasks.analysis.binary import called_columns
from nettrain.tasks.prepare import recipe_of
from nettrain.tasks.training.epochs import Training, likely_cause
from nettrain.tasks.training.job import Choices, Job

OUTPUTS = "outputs"  # in a checkpoint: the model's, on the rows that it was validated on


@dataclass
class FoldTraining(Training):
    trainer: FoldTrainer
    outputs: Outputs | None = None  # as last saved

    def _keep(self, end: EpochEnd | None) -> None:
        """The trainer has, for each setting."""

    def _contents(self) -> tuple[Model, Tensors]:
        """A finished blend needs only the settings that it uses, and can train on with those alone."""
        choice, finished = self.trainer.choose(), self.progress.finished()
        self.outputs, settings = choice.outputs, combinations(self.blueprint.config.train.blend or {})
        for number in sorted(self.trainer.diverged) if finished else ():
            warn(f"The blend's setting {_text(settings[number])} diverged.")
        state = self.trainer.state(choice.shares if finished else None)
        return self._model(choice.shares), _with_shared_once(state) | {OUTPUTS: choice.outputs}

    def _model(self, shares: dict[int, float]) -> Model:
        """The mix of those settings, each with its kept weights."""
        blueprint, config = self.blueprint, self.blueprint.config
        if config.train.blend:
            blueprint = blueprint.with_members(members_of(config, shares))
        trained = zip(blueprint.network.members, self.trainer.kept_weights(shares), strict=True)
        return blueprint.trained(
            {
                name if name.startswith(SHARED) else member.prefix + name: values
                for member, weights in trained
                for name, values in weights.items()
            }
        )


@dataclass
class FoldRefit(FoldTraining):
    """The second pass: each setting is kept after the epoch, and mixed in the share, that the first chose."""

    choices: Choices = field(kw_only=True)

    def _keep(self, end: EpochEnd | None) -> None:
        due = {number for number, epoch in self.choices.epochs.items() if epoch == self.progress.epoch}
        if due & self.trainer.diverged:
            raise self._failure("diverged", likely_cause(self.blueprint.config))
        self.trainer.keep(due, self.progress.epoch)

    def _contents(self) -> tuple[Model, Tensors]:
        return self._model(self.choices.shares), _with_shared_once(self.trainer.state())


def _with_shared_once(state: Tensors) -> Tensors:
    shared = {name.rpartition("/")[2]: each[0] for name, each in state.items() if SHARED in name}
    return {name: each for name, each in state.items() if SHARED not in name} | shared


def trainer_state(checkpoint: Checkpoint) -> Tensors:
    return {name: each for name, each in checkpoint.state.items() if name != OUTPUTS and SHARED not in name}


def set_up_folds(job: Job, engine: Engine, writer: RunWriter) -> FoldTraining:
    config, layout, previous = job.blueprint.config, job.layout, job.previous
    require_alone("train.folds" if config.train.folds else "train.blend")
    assert layout
    configs = [with_setting(config, setting) for setting in combinations(config.train.blend or {})]
    state, choices = trainer_state(previous) if previous else {}, job.choices
    settings = {
        number: Setting(
            share(member_network(configs[number], engine.network.signature), shared_of(engine.network)),
            recipe_of(configs[number]),
            partial(job.progress.rates_under, configs[number].train),
        )
        for number in FoldTrainer.settings_in(state) or (choices.shares if choices else range(len(configs)))
    }
    train, reserved = config.train, training_bytes(engine.network, recipe_of(config))
    trainer = FoldTrainer(
        engine.backend, layout, settings, train.batch_size, train.seed, str(train.metric), reserved
    )

    def given(number: int, member: int) -> Arrays:
        prefix = engine.network.members[number * layout.members + member].prefix
        return {
            name.removeprefix(prefix): each
            for name, each in job.given_weights.items()
            if name.startswith((prefix, SHARED))
        }

    if previous:
        for number, setting in settings.items():
            for name in setting.network.shared:
                copies = np.stack([previous.state[name]] * layout.members)
                state |= {f"{number}/{name}": copies, f"{number}/kept/{name}": copies}
        trainer.restore(state)
        previous.state.clear()  # It is several times the size of the weights.
    else:
        trainer.start(given)
    engine.backend.finish_compiling()  # Or it would count as the first epoch's time.
    if choices:
        return FoldRefit(job.blueprint, engine, trainer, None, job.progress, writer, choices=choices)

    def validate() -> Json:
        return trainer.validate(job.progress.epoch + 1, keep_best=config.keep == "best")

    return FoldTraining(job.blueprint, engine, trainer, validate, job.progress, writer)


def validated_outputs(job: Job, training: Training | None) -> Outputs | None:
    """Without a training, the run had finished before."""
    if isinstance(training, FoldTraining):
        return training.outputs
    return job.previous.state.get(OUTPUTS) if job.previous else None


def note_blend(model: Model) -> None:
    shares: dict[str, float] = {}
    for member in model.members:
        shares[_text(member.setting)] = shares.get(_text(member.setting), 0) + member.weight
    lines = (f"\n  {share:4.0%} {text}" for text, share in sorted(shares.items(), key=lambda each: -each[1]))
    tried = len(combinations(model.config.train.blend or {}))
    note(f"The blend keeps {len(shares)} of its {tried} settings:{''.join(lines)}")


def out_of_fold_table(job: Job, model: Model, outputs: Outputs) -> pa.Table:
    """As `predict` would give it, after each row's number in the training file and its fold, from 1."""
    network, origins = job.blueprint.network, job.dataset.train.origins
    assert origins and job.layout and job.layout.fold_of is not None
    folded = replace(job.layout, valid=None)
    judge, rows = OutputJudge(network.supervised, network.target, folded.validated), folded.validated_rows
    predictions = judge.predict(outputs)
    results = network.supervised.columns(predictions, network.target, every=True)
    results |= called_columns(model, predictions, model.threshold)
    return pa.table({"row": origins.places[rows] + 1, "fold": job.layout.fold_of[rows] + 1, **results})


def _text(setting: Json) -> str:
    return " ".join(f"{key}={one_line([value])[1:-1]}" for key, value in setting.items())
