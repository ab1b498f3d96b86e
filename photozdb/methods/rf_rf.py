"""`rf-rf`: a forest routes each row to a redshift bin, and that bin's own forest estimates it."""

from dataclasses import dataclass
from functools import partial

from photozdb.methods import rf, routing, stages


@dataclass(frozen=True)
class Settings(routing.Settings):
    trees: tuple[int, ...] = (300,)
    depth: tuple[int, ...] = (15,)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.by_bin(rf)


fit, load, tune = partial(routing.fit, rf), partial(routing.load, rf), partial(routing.tune, rf)
METHOD = stages.method(fit, load, tune)
