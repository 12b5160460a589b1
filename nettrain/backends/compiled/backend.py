import copy
from dataclasses import replace

from nettrain.backends.base import Feeds, Program
from nettrain.backends.compiled.compiler import system_compiler
from nettrain.backends.compiled.libraries import BuildError
from nettrain.backends.compiled.program import CompiledProgram
from nettrain.backends.cpu import CpuBackend
from nettrain.machine import thread_count
from nettrain.notes import note, plural
from nettrain.plan import Plan, Precision

COMPILED = "compiled"  # A key of `tuning`, which checkpoints keep: the two paths round differently.
PATIENT_SECONDS = 0.5  # in NumPy. They are estimated, not timed, so that a command repeats to the byte.
LEAST_RUN_SECONDS = 0.01  # that a run counts for, since a caller who has come fifty times will go on


class CompiledBackend(CpuBackend):
    """Keeps its tensors as the NumPy back end does, and runs plans on them as compiled code if it can.

    An `urgent` one starts in NumPy, and turns to the compiler only once its plans have proved much work.
    """

    def __init__(self, threads: int | None = None, urgent: bool = False) -> None:
        super().__init__()
        self.threads, self.urgent, self.compiler = threads or thread_count(), urgent, system_compiler()
        self.traits = replace(self.traits, threads=self.threads)
        self.patience = PATIENT_SECONDS  # what an urgent one has left to spend in NumPy
        self._compiles = urgent or not self.compiler.fault
        if self._compiles:
            self.tuning[COMPILED] = True
        if self._compiles and not urgent:
            self.compiler.request([])  # What every plan needs is built while the data is read.

    def describe(self) -> str:
        if self.urgent:
            return "Steps start in NumPy."
        if self.compiler.fault:
            return f"Steps run in NumPy, which is slower, since {self.compiler.fault}."
        return f"Steps are compiled, and run on {plural(self.threads, 'thread')}."

    def sibling(self, precision: Precision) -> "CompiledBackend":
        """Returns a back end with its own tuning, since it may resume a run of its own on the other path."""
        sibling = copy.copy(self)
        sibling.tuning = dict(self.tuning)
        return sibling

    def finish_compiling(self) -> None:
        self.compiler.wait()

    def compile(self, plan: Plan, tune: bool = False) -> Program:
        # A resumed run has replaced `tuning` with its own.
        if self._compiles and COMPILED not in self.tuning:
            self._compiles = False
            note("This run began in NumPy, and goes on in it so that its results stay the same.")
        if not self._compiles and self.tuning.pop(COMPILED, False):
            note("This run was compiled and now runs in NumPy, so results will differ by rounding.")
        return ChosenProgram(self, plan) if self._compiles else super().compile(plan)

    def give_up(self, error: BuildError) -> None:
        if self._compiles:
            self._compiles = False
            self.tuning.pop(COMPILED, None)
            note(f"Steps run in NumPy after all, since {error}.")

    def in_c(self, plan: Plan) -> CompiledProgram:
        """The compiler goes on in the background."""
        for tensor, values in plan.constants.items():
            self.write(tensor, values)
        return CompiledProgram(plan, self._array, self.compiler, self.threads)


class ChosenProgram:
    """Runs on whichever path is to be had. All that lasts from step to step is in the back end's tensors."""

    def __init__(self, backend: CompiledBackend, plan: Plan) -> None:
        self._backend, self._plan = backend, plan
        self._program: Program = CpuBackend.compile(backend, plan) if backend.urgent else backend.in_c(plan)
        self._is_urgent, self._settled = backend.urgent, False

    @property
    def path(self) -> str:
        return self._program.path

    @property
    def step_seconds(self) -> float:
        return self._program.step_seconds

    def run(self, steps: int, feeds: Feeds) -> None:
        if not self._settled:
            if self._is_urgent and self._backend.patience > 0:
                self._backend.patience -= max(steps * self.step_seconds, LEAST_RUN_SECONDS)
            else:
                self._settle()
        self._program.run(steps, feeds)

    def _settle(self) -> None:
        backend, self._settled = self._backend, True
        if backend.urgent and backend.compiler.fault:
            return
        compiled = self._program if isinstance(self._program, CompiledProgram) else backend.in_c(self._plan)
        try:
            compiled.wait()
            self._program = compiled
        except BuildError as error:
            backend.give_up(error)
            self._program = CpuBackend.compile(backend, self._plan)
