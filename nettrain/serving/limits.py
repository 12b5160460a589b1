"""What one request may ask for, and how many may wait. docs/serving.md states the same figures."""

from nettrain.errors import InputError

BODY_BYTES = 32 << 20
ROWS = 10_000
VALUES = 2_000_000  # cells, and items of lists. Parsed, each takes about VALUE_BYTES.
VALUE_BYTES = 100
SPARE_COLUMNS = 1_000  # besides the model's own
NESTING = 8  # lists and objects inside each other, in a cell
FILES = 256
PIXELS = 64_000_000  # in an image
SOUND_SECONDS = 3_600  # in all of a request's sounds
STEPS = 4_096  # in a sequence, or twice the longest training sequence if that is more
SERIES_STEPS = 5_000_000  # in all the series to forecast, with their gaps
ANSWER_VALUES = 5_000_000
CHARACTERS = 100_000  # of running text, or of a prompt
GENERATED_TOKENS = 2_000

WAITING_REQUESTS = 1_024
WAITING_BYTES = 512 << 20
BODY_SECONDS = 60  # for a body to arrive
SHUTDOWN_SECONDS = 60  # for the requests under way to finish


class Refusal(InputError):
    """A request that gets another status than 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise Refusal(413, f"The request has too many {what}. The limit is {limit:,}.")
