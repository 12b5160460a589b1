"""Is a network computed rightly? Gradients against finite differences, and a back end against the CPU."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nettrain.backends import Backend
from nettrain.backends.cpu import CpuBackend
from nettrain.engine.batches import Batch, BatchSource
from nettrain.engine.engine import Arrays, Engine
from nettrain.engine.training.hyperparameters import Hyperparameters
from nettrain.engine.training.trainer import Trainer
from nettrain.examples import Examples
from nettrain.network import Network, Parameter, Pass
from nettrain.optimizers import AdamW
from nettrain.plan import Plan, Precision, Tensor

GRADIENT_TOLERANCE = 1e-5
GRADIENT_ROWS = 8
# A long step may cross a kink, and a short one drowns in rounding. A wrong gradient agrees with none.
STEP_LENGTHS = (1e-6, 1e-7, 1e-8, 1e-9, 1e-5, 1e-4, 1e-3)
FLATTEST_SLOPE = 1e-6  # as a share of the loss; float64 cannot measure a flatter one to the tolerance

TOLERANCES: dict[Precision, float] = {"float32": 1e-4, "tf32": 1e-2, "bf16": 5e-2}
ROUNDING: dict[Precision, float] = {"float32": 2**-19, "tf32": 2**-11, "bf16": 2**-8}  # of a long sum
WIDEST_LIMIT = 0.15  # A larger error is never called right, however sensitive the network.
STARTS = 3  # Rounding can tip a unit over a kink. That is luck, while a fault shows from every start.


@dataclass(frozen=True)
class Finding:
    name: str  # of a tensor, or "loss"
    error: float  # as a share of the norm
    limit: float
    noise: float = 0.0  # how large an error rounding alone could explain, where that is more than the limit

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # NaN fails.

    @property
    def undecided(self) -> bool:
        """Whether it did not pass, but the network is too sensitive to blame the back end."""
        return self.limit < self.error <= self.noise


def failures(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if not finding.passed]


def random_weights(network: Network, seed: int) -> Arrays:
    """The starting weights, with those that start constant shaken: ones and zeros hide wrong gradients."""
    generator, weights = np.random.default_rng(seed), network.initial_weights(seed)
    for parameter in network.parameters:
        if not isinstance(start := parameter.weight.start, str):
            spread = 0.2 * (abs(start) or 1) if len(parameter.shape) == 1 else parameter.shape[-1] ** -0.5
            weights[parameter.name] += generator.uniform(-spread, spread, parameter.shape)
    return weights


def check_gradients(network: Network, examples: Examples, seed: int = 0) -> list[Finding]:
    """Compares gradients with finite differences in float64, along a random direction for each tensor.

    That takes a few passes, however many weights it has.
    """
    network, examples = _sample(network, examples, GRADIENT_ROWS, seed)
    backend, generator = CpuBackend(np.float64), np.random.default_rng([seed, 1])
    engine, weights = Engine(network, backend), random_weights(network, seed)
    engine.load(weights)
    objective, gradients = _objective_and_gradients(engine, examples)
    engine.load(weights)  # The backward pass has moved an index table.
    flattest = FLATTEST_SLOPE * abs(objective())

    def slope(directions: Mapping[Parameter, NDArray[Any]], length: float) -> float:
        values = []
        for step in (length, -length):
            for parameter, direction in directions.items():
                backend.write(parameter.tensor, weights[parameter.name] + step * direction)
            values.append(objective())
        for parameter in directions:
            backend.write(parameter.tensor, weights[parameter.name])
        return (values[0] - values[1]) / (2 * length)

    findings = []
    for name, group in _by_entry(p for p in network.parameters if p.optimized).items():
        size = _norm(weights[p.name] for p in group) / math.sqrt(sum(p.tensor.size for p in group))
        directions = {p: generator.normal(0, size, p.shape) for p in group}
        found = [backend.read(gradients[p]) for p in group]
        claimed = sum(map(np.vdot, found, directions.values()))
        usual = max(size * _norm(found), flattest, 1e-300)
        error = _least(abs(slope(directions, length) - claimed) / usual for length in STEP_LENGTHS)
        findings.append(Finding(name, error, GRADIENT_TOLERANCE))
    return findings


def check_backend(
    network: Network,
    examples: Examples,
    hparams: Hyperparameters,
    backend: Backend,
    rate: float,
    epochs: int = 1,
) -> list[Finding]:
    """Trains on two batches and a short one, there and on the CPU, and compares how the weights moved.

    A deep network can magnify rounding many times. So each limit is the precision's tolerance, plus three
    times what the CPU's own result changes by when the starting weights are disturbed as by rounding, up
    to WIDEST_LIMIT.
    """
    rows = 2 * hparams.batch_size + len(examples) % hparams.batch_size
    network, examples = _sample(network, examples, rows, hparams.seed)
    # AdamW would turn a gradient that is all rounding into a full step.
    if isinstance(hparams.optimizer, AdamW):
        hparams = replace(hparams, optimizer=replace(hparams.optimizer, epsilon=0.1))
    tested, cpu = (Trainer(Engine(network, side), examples, hparams) for side in (backend, CpuBackend()))
    tolerance, attempts = TOLERANCES[backend.precision], []
    for seed in range(STARTS):
        start = random_weights(network, seed)
        disturbed = _disturb(start, ROUNDING[backend.precision])
        # Each step rounds the weight itself, which shows in a small movement.
        slack = {
            name: abs(values) * (epochs * cpu.steps_per_epoch * 2**-24) for name, values in start.items()
        }
        right = _train(cpu, start, rate, epochs)
        errors = _differences(network, _train(tested, start, rate, epochs), right, slack)
        noise = _differences(network, _train(cpu, disturbed, rate, epochs), right, slack)
        widened = {name: tolerance + 3 * noise[name] for name in errors}
        attempts.append([Finding(n, errors[n], min(widened[n], WIDEST_LIMIT), widened[n]) for n in errors])
        if not failures(attempts[-1]):
            return attempts[-1]
    return min(attempts, key=lambda findings: not all(each.undecided for each in failures(findings)))


def _sample(network: Network, examples: Examples, rows: int, seed: int) -> tuple[Network, Examples]:
    """Some of the rows, and the network for them: an index table then has only their vectors."""
    if len(examples) <= rows:
        return network, examples
    picked = np.sort(np.random.default_rng(seed).choice(len(examples), rows, replace=False))
    return Network(
        network.entries, replace(network.signature, target=replace(network.target, rows=rows))
    ), examples.take(picked)


def _objective_and_gradients(
    engine: Engine, examples: Examples
) -> tuple[Callable[[], float], dict[Parameter, Tensor]]:
    """Returns the objective's function and its gradients, on all the examples as one training batch.

    The dropout is the same every time.
    """
    network, backend, rows = engine.network, engine.backend, len(examples)
    plan, key = Plan(), Tensor((1,), "uint32", "state")
    batch = Batch(BatchSource(backend, examples, "float32"), plan, rows)
    forward = Pass(network, plan, batch.fields, key)
    result = forward.compute_loss(batch.targets(network.target))
    terms = plan.assign(Tensor(result.objective.shape, life="state"), result.objective)
    program, feeds = backend.compile(plan), batch.feeds(np.arange(rows, dtype=np.int32))
    gradients = {
        parameter: plan.assign(Tensor(parameter.shape, life="state"), gradient)
        for parameter, gradient in forward.gradients(result).items()
    }
    backend.compile(plan).run(1, feeds)

    def objective() -> float:
        program.run(1, feeds)
        return float(backend.read(terms).sum())

    return objective, gradients


def _by_entry(parameters: Iterable[Parameter]) -> dict[str, list[Parameter]]:
    """The rounds of a `repeat` are checked as one, or the time would grow with the square of the depth."""
    groups = defaultdict(list)
    for parameter in parameters:
        parts = parameter.name.split(".")
        if parameter.position >= 0:
            parts[1:-1:2] = "*" * len(parts[1:-1:2])
        groups[".".join(parts)].append(parameter)
    return groups


def _least(errors: Iterable[float]) -> float:
    """Stops at the first that is well within the tolerance."""
    least = math.nan
    for error in errors:
        least = float(np.fmin(least, error))
        if least < GRADIENT_TOLERANCE / 10:
            break
    return least


def _disturb(weights: Arrays, share: float) -> Arrays:
    generator = np.random.default_rng(0)
    return {
        name: values + values * (2 * generator.random(values.shape, np.float32) - 1) * share
        for name, values in weights.items()
    }


def _train(trainer: Trainer, weights: Arrays, rate: float, epochs: int) -> Arrays:
    """The last epoch's loss, and each weight's movement: weights that hardly moved would always agree."""
    trainer.restart(weights)
    steps = trainer.steps_per_epoch
    for epoch in range(epochs):
        for first in range(0, steps, trainer.block_steps):
            trainer.run(epoch, first, [rate] * min(trainer.block_steps, steps - first))
        score = trainer.finish_epoch()
    moved = {name: values - weights[name] for name, values in trainer.engine.weights().items()}
    network = trainer.engine.network
    return moved | {"loss": np.array(score[network.head.loss_name(network.target)])}


def _differences(network: Network, found: Arrays, right: Arrays, slack: Arrays) -> dict[str, float]:
    groups = _by_entry(network.parameters)
    sizes = {name: _norm(right[p.name] for p in group) for name, group in groups.items()}
    largest = max((sizes[name] for name, group in groups.items() if group[0].optimized), default=0)
    gaps = {name: np.maximum(abs(found[name] - right[name]) - slack[name], 0) for name in slack}
    loss = float(right["loss"])
    return {"loss": abs(float(found["loss"]) - loss) / max(loss, 1e-6)} | {
        name: _norm(gaps[p.name] for p in group) / _measure(sizes[name], largest)
        for name, group in groups.items()
    }


def _measure(size: float, largest: float) -> float:
    """What a tensor's error is a share of. Rounding weighs more in a small gradient, and is all there is in
    one that should be zero, such as that of a bias before batch norm."""
    return max(largest if size < 1e-4 * largest else size, 0.03 * largest, 1e-30)


def _norm(arrays: Iterable[NDArray[Any]]) -> float:
    return math.sqrt(sum(np.square(array, dtype=np.float64).sum() for array in arrays))
