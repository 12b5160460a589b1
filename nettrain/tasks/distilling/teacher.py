"""The model that a student learns from, and what validation has said of it."""

from dataclasses import dataclass, replace

from nettrain.backends import Backend
from nettrain.config import Config
from nettrain.engine import Engine
from nettrain.engine.inference.outputs import Outputs
from nettrain.examples import Examples
from nettrain.layers.heads.scores import Score
from nettrain.storage.checkpoint import read_checkpoint
from nettrain.storage.model import Model
from nettrain.storage.run_folder import RunFolder
from nettrain.storage.teacher import TEACHER_OUTPUTS, teacher_in
from nettrain.tasks.training.conclusion import validation_score
from nettrain.tasks.training.job import Job
from nettrain.tasks.training.threshold import threshold_of


@dataclass(frozen=True)
class Teacher:
    config: Config
    job: Job  # of its last pass
    model: Model
    validated: Model  # which differs under `train.refit`
    valid: Score  # that one's
    outputs: Outputs | None  # that one's, on the rows that it was validated on

    @property
    def valid_rows(self) -> Examples | None:
        """The rows of `data.valid`, unless the teacher has been refitted on them."""
        valid = self.job.dataset.valid
        return valid.examples if valid and not self.model.refitted else None

    @property
    def out_of_fold(self) -> Outputs | None:
        """The out-of-fold answers. Under `data.time` there are none, since their networks are older."""
        data = self.model.config.data
        return self.outputs if data.valid is None and data.time is None and not self.model.refitted else None


def teacher_of(
    config: Config,
    first_pass: tuple[Job, Model],
    last_pass: tuple[Job, Model],
    outputs: Outputs | None,
    folder: RunFolder,
    backend: Backend,
) -> Teacher:
    """The last pass's model or, with `train.distill.teachers`, the best mix of all settings and those."""
    (first_job, validated), (job, model) = first_pass, last_pass
    if config.train.teachers:
        checkpoint = read_checkpoint(folder.checkpoint)
        validated, outputs = teacher_in(checkpoint), checkpoint.state[TEACHER_OUTPUTS]
        threshold = threshold_of(first_job, Engine(validated.network, backend), validated, outputs)
        validated = replace(validated, threshold=threshold)
        model = teacher_in(read_checkpoint(folder.refit), checkpoint) if model.refitted else validated
        model = replace(model, threshold=validated.threshold_for(model))
    valid = validation_score(first_job, validated, outputs, backend)
    return Teacher(config, job, model, validated, valid, outputs)
