"""The last pass of a run under `train.distill`: training the student, and judging it."""

import json
from collections.abc import Callable, Generator
from dataclasses import replace

import numpy as np

from nettrain.backends import Backend
from nettrain.config import Config, to_json
from nettrain.engine import Engine, Trainer
from nettrain.engine.inference.outputs import Outputs
from nettrain.engine.training.starts import sampler, starting_weights
from nettrain.examples import Examples, is_input
from nettrain.notes import note, warn
from nettrain.storage.checkpoint import Checkpoint, read_checkpoint
from nettrain.storage.formats import Json
from nettrain.storage.members import network_of
from nettrain.storage.model import Model
from nettrain.storage.raw import number_count
from nettrain.storage.run_writer import StudentWriter
from nettrain.storage.tensor_file import checksum
from nettrain.tasks.distilling.agreement import Comparison, agreement, held_rows
from nettrain.tasks.distilling.answers import outputs_of
from nettrain.tasks.distilling.student import StudentTraining, imitating, student_config, transfer_rows
from nettrain.tasks.distilling.teacher import Teacher
from nettrain.tasks.distilling.transfer import mixed_rows, with_later_times
from nettrain.tasks.prepare import check_fits, hparams_of
from nettrain.tasks.training.progress import Progress
from nettrain.tasks.training.signals import Signals
from nettrain.tasks.training.time_limit import Allowance

# Among the student's fingerprints: that of its teacher's weights and its own settings, and how many rows its
# transfer set has, which a time limit may have lowered.
LESSON, ROWS = "distill", "transfer rows"
HELD, MIXED = 1, 2  # Each use of the seed has a key of its own.


def distill(
    teacher: Teacher,
    writer: StudentWriter,
    backend: Backend,
    signals: Signals,
    watch: Callable[[Progress], None],
    allowance: Allowance | None,
) -> Generator[None, None, tuple[Model | None, Json | None, Config]]:
    """Returns the student if it is finished and close, how it fared, and the config that was settled on."""
    config, dataset, student = teacher.config, teacher.job.dataset, _untrained(teacher)
    assert config.train.distill
    previous = read_checkpoint(writer.folder.student) if writer.folder.student.exists() else None
    if previous and previous.model.fingerprints[LESSON] != student.fingerprints[LESSON]:
        previous = None
    count = wanted = transfer_rows(config, dataset)
    if previous:
        count, pace = int(previous.model.fingerprints[ROWS]), previous.model.config.train.pace
        student = replace(student, config=student.config.with_train(pace=pace))
    elif allowance:
        count = min(wanted, allowance.transfer_rows(len(teacher.model.network.members)))
    student = replace(student, fingerprints=student.fingerprints | {ROWS: str(count)})
    progress = Progress(student.config, count, previous)
    bases, held = _split(teacher)
    if previous and progress.finished():
        student = replace(student, weights=previous.model.weights)
    else:
        transfer = _transfer_set(teacher, bases, count, backend)
        training = _set_up(student, transfer, progress, previous, writer, backend)
        training.pacer = allowance.last_pass(progress) if allowance else None
        student = yield from training.run(signals, watch)
    settled = replace(config.train.distill, pace=progress.pace.changes or None)
    settled = settled if count == wanted else replace(settled, rows=count)
    config = config.with_train(distill=settled)
    if not progress.finished():
        return None, None, config
    unseen = teacher.valid_rows or dataset.train.examples.take(held)
    outputs = (outputs_of(each, unseen, backend) for each in (teacher.model, student))
    comparison = Comparison(unseen, next(outputs), next(outputs), _out_of_fold(teacher, held))
    result = agreement(student.network, comparison, teacher.valid, settled.tolerance)
    sizes = {"parameters": student, "teacher_parameters": teacher.model}
    result |= {name: number_count(model.network.parameters) for name, model in sizes.items()}
    student, stored = replace(student, distilled=result["is_close"]), read_checkpoint(writer.folder.student)
    if student.to_json() != stored.model.to_json():
        writer.save(replace(stored, model=student))
    if not student.distilled:
        warn(
            f"The student's loss would be about {result['added_loss']:.1%} above the validated one, so the "
            "teacher stays the model. Raise train.distill.rows or train.distill.epochs, and add --resume."
        )
    return student if student.distilled else None, result, config


def _untrained(teacher: Teacher) -> Model:
    """The teacher's record with the student's network. It has learnt from the rows of all folds."""
    model, config = teacher.model, teacher.config
    own = student_config(config, model.encoding)
    own = own.with_train(threshold=model.threshold)
    settings = to_json(config.train.distill) | {"tolerance": None}  # which changes only the judging
    return replace(
        model,
        config=own,
        network=network_of(own, model.encoding.signature),
        fingerprints=model.fingerprints | {LESSON: checksum(json.dumps(settings), model.weights)},
        members=(),
        sharing={},
        seen=model.seen and model.seen.without_folds(),
        weights={},
    )


def _split(teacher: Teacher) -> tuple[np.ndarray, np.ndarray]:
    """The training rows that the transfer set is made from, and those that are kept from the student."""
    train, layout = teacher.job.dataset.train, teacher.job.layout
    rows = np.flatnonzero(train.examples["weights"]) if "weights" in train.examples else np.arange(train.rows)
    if teacher.valid_rows:
        return rows, rows[:0]
    candidates = rows
    if layout and teacher.out_of_fold is not None:
        candidates = np.intersect1d(rows, layout.validated_rows)
    held = held_rows(train, candidates, np.random.default_rng([teacher.model.config.train.seed, HELD]))
    return np.setdiff1d(rows, held) if len(held) < len(rows) else rows, held


def _out_of_fold(teacher: Teacher, rows: np.ndarray) -> Outputs | None:
    if teacher.job.layout is None or (outputs := teacher.out_of_fold) is None:
        return None
    return outputs[np.searchsorted(teacher.job.layout.validated_rows, rows)]


def _transfer_set(teacher: Teacher, bases: np.ndarray, count: int, backend: Backend) -> Examples:
    config, dataset, encoding = teacher.config, teacher.job.dataset, teacher.model.encoding
    random = np.random.default_rng([config.train.seed, MIXED])
    note(f"Distilling into one network, on {count:,} rows that are mixed from the training rows' cells.")
    rows = mixed_rows(dataset.train.examples, bases, encoding, count, random)
    if config.data.time is not None or encoding.features.dates:
        rows = with_later_times(rows, encoding, config.data.time, random)
    inputs = {name: values for name, values in rows.fields.items() if is_input(name)}
    return Examples(inputs | {"targets": outputs_of(teacher.model, rows, backend, random)}, rows.scalings)


def _set_up(
    student: Model,
    transfer: Examples,
    progress: Progress,
    previous: Checkpoint | None,
    writer: StudentWriter,
    backend: Backend,
) -> StudentTraining:
    """Rank 0 trains it alone. Noise on its inputs would make the teacher's outputs those of other rows."""
    engine, hparams = (
        Engine(imitating(student.network), backend),
        replace(hparams_of(student.config), augments={}),
    )
    check_fits(engine.network, hparams, backend, transfer)
    if previous is None:
        plain = replace(student.network.signature, target=replace(student.network.target, parts={}))
        engine.load(starting_weights(engine.network, hparams.seed, sampler(transfer, plain)))
    elif previous.device == backend.name:
        backend.tuning.update(previous.tuning)
    trainer = Trainer(engine, transfer, hparams)
    if previous:
        trainer.restore(previous.state)
    backend.finish_compiling()  # Or it would count as the first epoch's time.
    return StudentTraining(student, engine, trainer, None, progress, writer, student=student)
