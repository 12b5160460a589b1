"""`train.time_limit`: sharing the command's time among a run's passes."""

from dataclasses import dataclass, replace

from nettrain.config import Config
from nettrain.notes import note, warn
from nettrain.tasks.training import pacer
from nettrain.tasks.training.job import Job
from nettrain.tasks.training.pacer import Pacer
from nettrain.tasks.training.progress import Progress

# Shares of the limit: for saving and leaving; for training, even if setting up has used it all; and by which
# a pass may be off before its schedule is changed.
SPARE, LEAST_TRAINING, SLACK = 0.04, 0.08, 0.01
STUDENT_SHARE = 0.3  # of the time that is left for training
TRANSFER_SHARE, LEAST_TRANSFER_ROWS = 0.3, 1000  # of the student's time, for the teacher to answer them
SCORING_COST = 0.5  # of a row, against training on it
UNTIMED_ROW_SECONDS = 2e-6  # of one member, where a resumed run has had no step to time
# The host's work at the end, for each output of a validated row: scoring it, trying it in one setting of a
# blend, and writing it to out-of-fold.csv.
SCORED_SECONDS, BLENDED_SECONDS, WRITTEN_SECONDS = 6e-7, 8e-7, 8e-7


@dataclass(frozen=True)
class TimeLimit:
    seconds: float
    started: float  # by `pacer.clock`

    @classmethod
    def taken_from(cls, config: Config, started: float) -> tuple["TimeLimit | None", Config]:
        """The limit belongs to the command. What a run records is the `pace` that it led to."""
        if (seconds := config.train.time_limit) is None:
            return None, config
        distill = config.train.distill and replace(config.train.distill, pace=None)
        return cls(seconds, started), config.with_train(time_limit=None, pace=None, distill=distill)

    def shared_out(self, job: Job, loaded: float) -> "Allowance":
        """The data was `loaded` at that time, and the first pass is ready. Later ones need set-ups too."""
        train, dataset, now = job.blueprint.config.train, job.dataset, pacer.clock()
        deadline = self.started + (1 - SPARE) * self.seconds - _ending_seconds(job)
        left = deadline - now - _choosing_seconds(job) - (now - self.started) * train.refit
        has_student = job.progress.finished() or STUDENT_SHARE * left > now - loaded
        if train.distill and has_student:
            left *= 1 - STUDENT_SHARE
        elif train.distill:
            note("train.time_limit leaves no time to distil, so the teacher will be the model.")
        valid_rows = dataset.valid.rows if dataset.valid else 0
        if train.refit:
            left /= 1 + (dataset.train.rows + valid_rows) / job.progress.rows
        if left < LEAST_TRAINING * self.seconds and not job.progress.finished():
            warn(
                f"Setting up took {now - self.started:.1f} s, which leaves too little of train.time_limit. "
                "The model will learn little, and the run may end late."
            )
        scored = valid_rows or (dataset.train.rows / train.folds if train.folds else 0)
        end, slack = now + max(left, LEAST_TRAINING * self.seconds), SLACK * self.seconds
        first = Pacer(job.progress, end, slack, SCORING_COST * scored / train.batch_size)
        return Allowance(first, has_student, deadline, train.batch_size * train.networks)


@dataclass(frozen=True)
class Allowance:
    first_pass: Pacer
    has_student: bool  # whether there is time for one
    deadline: float  # at which the run must turn to its final scores and files
    rows_a_step: int  # of all the first pass's networks together

    def transfer_rows(self, members: int) -> int:
        """How many rows a teacher of so many members has time to answer."""
        row_seconds = SCORING_COST * self.first_pass.step_seconds / self.rows_a_step or UNTIMED_ROW_SECONDS
        seconds = TRANSFER_SHARE * (self.deadline - pacer.clock())
        return max(int(seconds / (row_seconds * members)), LEAST_TRANSFER_ROWS)

    def last_pass(self, progress: Progress) -> Pacer:
        """The student is then compared with its teacher, for which a little is kept back."""
        slack = self.first_pass.slack
        return Pacer(progress, self.deadline - 2 * slack, slack)


def _validated_outputs(job: Job) -> int:
    rows = len(job.layout.validated) if job.layout else job.dataset.valid.rows if job.dataset.valid else 0
    return rows * sum(head.shape[-1] for head in job.blueprint.network.heads)


def _choosing_seconds(job: Job) -> float:
    train = job.blueprint.config.train
    settings = train.networks // ((train.folds or 1) * train.ensemble)
    return _validated_outputs(job) * BLENDED_SECONDS * settings * (settings > 1)


def _ending_seconds(job: Job) -> float:
    written = WRITTEN_SECONDS if job.blueprint.config.train.folds else 0
    return _validated_outputs(job) * (SCORED_SECONDS + written)
