"""Log-mel features: the power of Hann-windowed frames, under triangular filters on HTK's mel scale."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np
from annotated_types import Ge, Le
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nettrain.data.keys import key

FLOOR = 1e-6  # is added to each power, so that silence has a logarithm
QUIETEST_PEAK = 1e-4  # A quieter sound is scaled as if it were so loud.
_FRAMES_AT_ONCE = 2048

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Audio:
    """How samples become steps. A model stores it with the rate filled in."""

    rate: Annotated[int, Ge(1000), Le(384_000)] | None = key("Samples a second; by default, the commonest")
    mels: Annotated[int, Ge(1), Le(512)] = key("Bands of frequency, which are a step's channels", 40)
    window_ms: Annotated[float, Ge(2), Le(1000)] = key("The length of sound in one step", 25.0)
    step_ms: Annotated[float, Ge(1), Le(1000)] = key("The time from one step to the next", 10.0)
    normalize: bool = key("Scale each sound to a peak of 1, so that its loudness counts for nothing", False)
    # Each band's lowest feature in training, to which lower ones are raised. A codec or a lower rate empties
    # bands, and would otherwise give the network values far from any that it has seen.
    floors: tuple[float, ...] | None = field(default=None, compare=False, repr=False, metadata={"key": None})

    @property
    def window(self) -> int:
        return self._samples(self.window_ms)

    @property
    def step(self) -> int:
        return self._samples(self.step_ms)

    def _samples(self, milliseconds: float) -> int:
        assert self.rate
        return round(self.rate * milliseconds / 1000)

    def steps(self, samples: int) -> int:
        """Frames lie wholly inside a sound. One that is too short for any is filled up with silence."""
        return max(samples - self.window, 0) // self.step + 1

    @cached_property
    def hann(self) -> Floats:
        return np.hanning(self.window + 1)[:-1]

    @cached_property
    def filters(self) -> Floats:
        """Frequencies × mels. Each rises from its lower neighbour's peak to 1, and falls to the upper's."""
        assert self.rate
        corners = 700 * np.expm1(np.linspace(0, np.log1p(self.rate / 2 / 700), self.mels + 2))
        hertz = np.fft.rfftfreq(self.window, 1 / self.rate)
        return np.stack([np.interp(hertz, corners[at : at + 3], [0, 1, 0]) for at in range(self.mels)], 1)

    def log_mel(self, samples: Floats) -> NDArray[np.float32]:
        """Steps × mels, from one channel at `rate` that runs from -1 to 1."""
        if self.normalize:
            samples = samples / max(abs(samples).max(), QUIETEST_PEAK)
        filled = np.pad(samples, (0, max(self.window - len(samples), 0)))
        frames = sliding_window_view(filled, self.window)[:: self.step]
        blocks = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
        powers = [abs(np.fft.rfft(block * self.hann)) ** 2 @ self.filters for block in blocks]
        return np.asarray(np.log(np.concatenate(powers) + FLOOR), np.float32)
