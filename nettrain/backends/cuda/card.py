from dataclasses import dataclass

from nettrain.plan import Precision


@dataclass(frozen=True)
class Card:
    """What the generated code must suit."""

    capability: tuple[int, int]
    multiprocessors: int
    shared_bytes: int  # the most that a block can have

    @property
    def has_tensor_cores(self) -> bool:
        """For bf16 and tf32."""
        return self.capability >= (8, 0)

    @property
    def has_clusters(self) -> bool:
        return self.capability >= (9, 0)

    def usable(self, wanted: Precision) -> Precision:
        return wanted if self.has_tensor_cores else "float32"
