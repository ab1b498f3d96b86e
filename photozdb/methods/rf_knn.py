"""`rf-knn`: a forest routes each row to a redshift bin, and that bin's neighbours estimate it."""

from dataclasses import dataclass
from functools import partial

from photozdb.methods import knn, routing, stages


@dataclass(frozen=True)
class Settings(routing.Settings):
    k: tuple[int, ...] = (30,)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.by_bin(knn)


fit, load, tune = partial(routing.fit, knn), partial(routing.load, knn), partial(routing.tune, knn)
METHOD = stages.method(fit, load, tune)
