"""Log-mel features: the power of Hann-windowed frames, under triangular filters on a mel scale."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, Le
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from nettrain.data.keys import key

FLOOR = 1e-6  # is added to each power, so that silence has a logarithm
QUIETEST_PEAK = 1e-4  # A quieter sound is scaled as if it were so loud.
WHISPER_FLOOR, WHISPER_RANGE = 1e-10, 8  # the least power, and the powers of ten that it keeps below the peak
WHISPER_SECONDS = 1  # A shorter sound is filled up with silence, since Whisper never heard one end at once.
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
    style: Literal["htk", "whisper"] = key("Whose features; a pretrained Whisper sets its own", "htk")
    # Each band's lowest feature in training, to which lower ones are raised. A codec or a lower rate empties
    # bands, and would otherwise give the network values far from any that it has seen.
    floors: tuple[float, ...] | None = field(default=None, compare=False, repr=False, metadata={"key": None})

    @classmethod
    def of_whisper(cls, mels: int, normalize: bool) -> "Audio":
        return cls(16_000, mels, normalize=normalize, style="whisper")

    @property
    def window(self) -> int:
        return self._samples(self.window_ms)

    @property
    def step(self) -> int:
        return self._samples(self.step_ms)

    def _samples(self, milliseconds: float) -> int:
        assert self.rate
        return round(self.rate * milliseconds / 1000)

    @property
    def least_samples(self) -> int:
        """A sound that has fewer is filled up with silence."""
        return max(self.window, self._samples(1000 * WHISPER_SECONDS) if self.style == "whisper" else 0)

    def steps(self, samples: int) -> int:
        """HTK's frames lie wholly inside a sound. Whisper's are centred on their steps."""
        samples = max(samples, self.least_samples)
        return samples // self.step if self.style == "whisper" else (samples - self.window) // self.step + 1

    @cached_property
    def hann(self) -> Floats:
        return np.hanning(self.window + 1)[:-1]

    @cached_property
    def filters(self) -> Floats:
        """Frequencies × mels. Each rises from its lower neighbour's peak, and falls to the upper's.

        HTK's have a height of 1, and Whisper's an area of 1.
        """
        assert self.rate
        corners = (_slaney_corners if self.style == "whisper" else _htk_corners)(self.rate / 2, self.mels + 2)
        hertz = np.fft.rfftfreq(self.window, 1 / self.rate)
        filters = np.stack([np.interp(hertz, corners[at : at + 3], [0, 1, 0]) for at in range(self.mels)], 1)
        return filters * 2 / (corners[2:] - corners[:-2]) if self.style == "whisper" else filters

    def log_mel(self, samples: Floats) -> NDArray[np.float32]:
        """Steps × mels, from one channel at `rate` that runs from -1 to 1."""
        if self.normalize:
            samples = samples / max(abs(samples).max(), QUIETEST_PEAK)
        filled = np.pad(samples, (0, max(self.least_samples - len(samples), 0)))
        if self.style == "htk":
            return np.asarray(np.log(self._powers(filled) + FLOOR), np.float32)
        powers = self._powers(np.pad(filled, self.window // 2, "reflect"))[: self.steps(len(samples))]
        logs = np.log10(np.maximum(powers, WHISPER_FLOOR))
        return np.asarray(np.maximum(logs, logs.max() - WHISPER_RANGE) / 4 + 1, np.float32)

    def _powers(self, samples: Floats) -> Floats:
        frames = sliding_window_view(samples, self.window)[:: self.step]
        blocks = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
        return np.concatenate([abs(np.fft.rfft(block * self.hann)) ** 2 @ self.filters for block in blocks])


def _htk_corners(highest: float, count: int) -> Floats:
    return 700 * np.expm1(np.linspace(0, np.log1p(highest / 700), count))


def _slaney_corners(highest: float, count: int) -> Floats:
    """M. Slaney's scale has 15 even steps up to 1,000 Hz, and then 27 for each factor of 6.4."""
    mels = np.linspace(0, min(highest * 0.015, 15) + 27 * max(np.emath.logn(6.4, highest / 1000), 0), count)
    return np.where(mels < 15, mels / 0.015, 1000 * 6.4 ** ((mels - 15) / 27))
