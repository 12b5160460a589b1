"""Training under `train.folds` or `train.blend`, and the out-of-fold predictions that it leaves."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pyarrow as pa

from nettrain.backends import Backend
from nettrain.config import with_setting
from nettrain.config.yaml_text import one_line
from nettrain.engine import Engine, Predictor, Trainer
from nettrain.engine.engine import Arrays
from nettrain.engine.folds.selection import FIXED, Fixed, Selection, kept_epochs_in
from nettrain.engine.inference.outputs import Outputs, OutputScorer
from nettrain.engine.training.epoch_ends import EpochEnd
from nettrain.engine.training.members import Setting
from nettrain.engine.training.trainer import Folds
from nettrain.network import Network
from nettrain.network.sharing import SHARED, share, shared_of
from nettrain.notes import note, warn
from nettrain.ranks import world
from nettrain.storage.formats import Json, Tensors
from nettrain.storage.members import member_network, members_of
from nettrain.storage.model import Model
from nettrain.storage.run_writer import RunWriter
from nettrain.storage.teacher import teacher_state
from nettrain.tasks.analysis.answers import Answers, as_table, loss_columns
from nettrain.tasks.analysis.binary import called_columns
from nettrain.tasks.predict import id_columns
from nettrain.tasks.prepare import hparams_of
from nettrain.tasks.training.epochs import Training, likely_cause
from nettrain.tasks.training.job import Job, Settled

OUTPUTS = "outputs"  # in a checkpoint: the model's, on the rows that it was validated on


@dataclass
class FoldTraining(Training):
    selection: Selection = field(kw_only=True)
    outputs: Outputs | None = None  # as last saved

    def _train_score(self, end: EpochEnd | None) -> Json:
        return self.trainer.finish_epoch(self.selection.leader)

    def _keep(self, end: EpochEnd | None) -> None:
        """Validating has, for each setting."""

    def _contents(self) -> tuple[Model, Tensors]:
        """A finished blend needs only the settings that it uses, and can train on with those alone."""
        train, finished = self.blueprint.config.train, self.progress.finished()
        settings, teachers = train.settings, len(train.teachers)
        choice = teacher = self.selection.choose(len(settings) - teachers)
        self.outputs, extras = choice.outputs, {OUTPUTS: choice.outputs}
        if teachers and finished:
            teacher = self.selection.choose(len(settings))
            extras |= teacher_state(teacher.shares, teacher.outputs)
        for number in sorted(self.trainer.diverged) if finished else ():
            warn(f"The blend's setting {_text(settings[number])} diverged.")
        state = self.selection.state(choice.shares | teacher.shares if finished else None)
        return self._model(choice.shares), state | extras

    def _model(self, shares: dict[int, float]) -> Model:
        """The mix of those settings, each with its kept weights."""
        blueprint, config = self.blueprint, self.blueprint.config
        if config.train.is_blend:
            blueprint = blueprint.with_members(members_of(config, shares))
        trained = zip(blueprint.network.members, self.selection.kept_weights(shares), strict=True)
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

    settled: Settled = field(kw_only=True)

    def _keep(self, end: EpochEnd | None) -> None:
        due = {number for number, epoch in self.settled.epochs.items() if epoch == self.progress.epoch}
        if due & self.trainer.diverged:
            raise self._failure("diverged", likely_cause(self.blueprint.config))
        self.selection.keep(due, self.progress.epoch)

    def _contents(self) -> tuple[Model, Tensors]:
        return self._model(self.settled.shares), self.selection.state()


def set_up_folds(job: Job, engine: Engine, writer: RunWriter) -> FoldTraining:
    config, layout, previous, settled = job.blueprint.config, job.layout, job.previous, job.settled
    assert layout
    configs = [with_setting(config, setting) for setting in config.train.settings]
    numbers: Iterable[int] = range(len(configs))
    if previous:
        numbers = [*kept_epochs_in(previous.state), *(n for n in numbers if f"{n}/{FIXED}" in previous.state)]
    elif settled:
        numbers = settled.epochs | settled.shares
    signature, shared = engine.network.signature, shared_of(engine.network)
    settings = {
        number: Setting(
            share(member_network(configs[number], signature), shared), hparams_of(configs[number])
        )
        for number in numbers
        if number < len(configs)  # A resume may have dropped the teachers.
    }
    fixed = _fixed_settings(job, settings, engine.backend)
    settings = {number: each for number, each in settings.items() if number not in fixed}
    folds = Folds(
        layout, settings, lambda number, *steps: job.progress.rates_under(configs[number].train, *steps)
    )
    trainer = Trainer(engine, layout.train, hparams_of(config), world(), folds)
    selection = Selection(trainer, str(config.train.metric), fixed)

    def given(number: int, copy: int) -> Arrays:
        prefix = engine.network.members[number * layout.members + copy].prefix
        return {
            name.removeprefix(prefix): each
            for name, each in job.given_weights.items()
            if name.startswith((prefix, SHARED))
        }

    if previous:
        selection.restore(previous.state)
        previous.state.clear()  # It is several times the size of the weights.
    else:
        trainer.start({member: given(*member) for member in product(settings, range(layout.members))})
    engine.backend.finish_compiling()  # Or it would count as the first epoch's time.
    if settled:
        return FoldRefit(
            job.blueprint, engine, trainer, None, job.progress, writer, selection=selection, settled=settled
        )

    def validate() -> Json:
        return selection.validate(job.progress.epoch + 1, keep_best=config.keep == "best")

    return FoldTraining(job.blueprint, engine, trainer, validate, job.progress, writer, selection=selection)


def _fixed_settings(job: Job, settings: dict[int, Setting], backend: Backend) -> dict[int, Fixed]:
    """Returns the settings that learn nothing, each with its outputs on the validation rows."""
    state = job.previous.state if job.previous else job.given_weights

    def fixed(number: int, network: Network) -> Fixed:
        weights = {parameter.name: state[parameter.name] for parameter in network.parameters}
        if job.previous or job.settled:  # The second pass scores nothing.
            return Fixed(weights, state.get(f"{number}/{FIXED}", np.zeros(1, np.float32)))
        assert job.dataset.valid
        (engine := Engine(network, backend.sibling("float32"))).load(weights)
        return Fixed(weights, Predictor(engine, Predictor.HEAD_OUTPUT).outputs(job.dataset.valid.examples))

    return {number: fixed(number, each.network) for number, each in settings.items() if each.network.is_fixed}


def validated_outputs(job: Job, training: Training | None) -> Outputs | None:
    """Returns the outputs on the validated rows. Without a `training`, they come from the finished run."""
    if isinstance(training, FoldTraining):
        return training.outputs
    return job.previous.state.get(OUTPUTS) if job.previous else None


def note_blend(model: Model) -> None:
    shares: dict[str, float] = {}
    for member in model.members:
        shares[_text(member.setting)] = shares.get(_text(member.setting), 0) + member.weight
    lines = (
        f"\n  {share:4.0%} {text or 'the config as it is written'}"
        for text, share in sorted(shares.items(), key=lambda each: -each[1])
    )
    tried = len(model.config.train.settings)
    note(f"The blend keeps {len(shares)} of its {tried} settings:{''.join(lines)}")


def out_of_fold_table(job: Job, model: Model, outputs: Outputs) -> pa.Table:
    """Each row's number in the training file, its fold, `predict`'s results, and its ids, label and loss."""
    network, train = job.blueprint.network, job.dataset.train
    assert job.layout and job.layout.fold_of is not None
    rows, labels = replace(job.layout, valid=None).validated_rows.astype(np.intp), train.examples.labels_only
    answers = Answers.of(replace(train, examples=labels).take(rows))
    output_scorer = OutputScorer(network.supervised, network.target, labels.take(rows))
    predictions = output_scorer.predict(outputs)
    table = answers.numbers() | {"fold": job.layout.fold_of[rows][answers.examples] + 1}
    table |= network.supervised.columns(predictions, network.target, every=True)
    table |= called_columns(model, predictions, model.threshold)
    scored = answers.labels() | loss_columns(output_scorer.row_losses(outputs))
    return as_table(table | id_columns(answers.cells(job.ids), table | scored, announce=False) | scored)


def _text(setting: Json) -> str:
    return " ".join(f"{key}={one_line([value])[1:-1]}" for key, value in setting.items())
