"""What both experiments are made of: a sample split in two, and estimates of its test rows."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from photozdb.errors import PhotozError
from photozdb.evaluation import scoring
from photozdb.evaluation.scoring import Scored
from photozdb.methods import mdn, settings
from photozdb.methods.interface import FEWEST_ROWS
from photozdb.methods.rows import Rows
from photozdb.model import model
from photozdb.model.model import Info
from photozdb.model.objects import TrainingIndex
from photozdb.model.sample import Sample
from photozdb.model.signature import Inputs
from photozdb.photometry import features as photometry
from photozdb.photometry.bands import WISE

TEST_SHARE = 1 / 3


@dataclass(frozen=True)
class Outcome:
    """The measured table. `figures` holds, by the start of their file names, what to draw and its r magnitudes."""

    table: pd.DataFrame
    figures: dict[str, tuple[list[Scored], np.ndarray]]
    notes: list[str]


class Trial:
    """One split of a sample, whose first bands are `bands` and are all detected."""

    def __init__(self, sample: Sample, bands: tuple[str, ...], is_test: np.ndarray, seed: int) -> None:
        sample = Sample(Inputs(sample.magnitudes[: len(bands)], np.arange(len(bands))), sample.z_spec, sample.objects)
        self.bands, self.seed, self.training = bands, seed, sample[~is_test]
        # A second row of a training object may have fallen in the next cell, and so on the other side.
        self.test = sample[is_test & ~TrainingIndex(self.training.objects.remember()).has_seen(sample.objects)]
        if len(self.training) < FEWEST_ROWS or not len(self.test):
            raise PhotozError(
                "the catalog's rows are too few different objects to split into training and test rows. "
                "Check its ra and dec, or load more rows."
            )
        learned = photometry.Photometry(photometry.learn(bands, (), self.training.magnitudes), bands)
        features, self.test_features = (
            np.ascontiguousarray(learned.features(part.magnitudes.astype(np.float32)).T)
            for part in (self.training, self.test)
        )
        self.test_r = self.test.magnitudes[bands.index("r")]
        # What a method may fit and tune on.
        self.rows = Rows(features, self.training.z_spec, None, self.training.objects.groups())

    def estimate(self, method: Any, arrays: dict[str, Any]) -> np.ndarray:
        return np.asarray(method.load(arrays, len(self.bands))(self.test_features))

    def scored(self, label: str, z_phot: np.ndarray) -> Scored:
        return Scored(label, self.test.z_spec, z_phot)

    def mdn(self) -> Scored:
        """The model that `train` makes by default, from the same training rows."""
        info = Info("mdn", "mdn", self.bands, [band for band in self.bands if band in WISE], None, self.seed)
        return scoring.score_sample(model.fit(info, mdn.Settings(), self.training), "mdn", self.test)


def as_params(chosen: Any, *left_out: str) -> str:
    """Settings as they would be typed after `--param`."""
    return " ".join(f"{key}={settings.show(value)}" for key, value in asdict(chosen).items() if key not in left_out)
