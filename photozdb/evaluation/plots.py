"""The figures of `evaluate --plots` and `reproduce`, as PNG files."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from photozdb import files
from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.evaluation.scoring import Scored
from photozdb.model.estimates import Estimates, grid
from photozdb.photometry.features import is_detected

# Labels are users' names, in which $ is a dollar sign.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False, "font.size": 9}
_DPI, _LONGEST_LABEL = 120, 44
_EXAMPLES, _FEWEST_IN_BIN = 6, 10


def make_folder(path: files.PathLike) -> Path:
    folder = Path(path).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PhotozError(f"cannot make the folder {folder} ({error.strerror}). Name another.") from error
    if not os.access(folder, os.W_OK):
        raise PhotozError(f"cannot write to the folder {folder}. Name another.")
    return folder


def draw(
    scored: Sequence[Scored], magnitudes: np.ndarray, band_name: str, folder: files.PathLike, *, prefix: str = ""
) -> None:
    """Compare estimates of the same rows, whose `magnitudes` are in the band named. Older figures are replaced."""
    import matplotlib

    target, z_spec = make_folder(folder), scored[0].z_spec
    # Rounded up to a half. A few wild labels must not squeeze the rest into a corner.
    z_top = math.ceil(2 * min(z_spec.max(), 1.5 * np.percentile(z_spec, 99.5))) / 2
    detected = np.where(is_detected(magnitudes), magnitudes, np.nan)
    with matplotlib.rc_context(_STYLE):
        figures = {
            "z_phot_vs_z_spec": _densities(scored, z_top),
            "n_of_z": _distributions(scored, z_top),
            "delta_by_redshift": _deltas(scored, z_spec, "z_spec"),
        }
        if np.isfinite(detected).any():
            figures["delta_by_magnitude"] = _deltas(scored, detected, f"{band_name} (AB magnitude)")
        if with_pdf := [item for item in scored if item.pit is not None and np.isfinite(item.pit).any()]:
            figures |= {"pit": _pit(with_pdf), "pdf_examples": _examples(with_pdf, z_top)}
        for name, figure in figures.items():
            with files.atomic(target / f"{prefix}{name}.png", overwrite=True) as partial:
                figure.savefig(partial, format="png", dpi=_DPI)
    notice(f"Wrote {len(figures)} figures to {target / f'{prefix}*.png'}")


def _panels(count: int, width: float, height: float, **shared: bool) -> tuple[Any, list[Any]]:
    """Made without pyplot, which would open windows and change a notebook's state."""
    from matplotlib.figure import Figure

    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure((width * columns + 0.7, height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)  # type: ignore[call-overload]
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _label(item: Scored) -> str:
    return item.label if len(item.label) <= _LONGEST_LABEL else f"{item.label[: _LONGEST_LABEL - 1]}…"


def _legend(figure: Any, handles: Sequence[Any], labels: Sequence[str]) -> None:
    legend = figure.legend(handles, ["-"] * len(labels), loc="outside lower center", ncols=3, frameon=False)
    # Set afterwards, since matplotlib may hide an entry that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def _within(item: Scored, tolerance: float) -> np.ndarray:
    """A row with no estimate is a miss, as in the tables."""
    return np.asarray(np.abs(item.z_phot - item.z_spec) / (1 + item.z_spec) < tolerance)


def _densities(scored: Sequence[Scored], z_top: float) -> Any:
    from matplotlib.colors import LogNorm
    from matplotlib.ticker import NullFormatter

    figure, panels = _panels(len(scored), 3.1, 3.3)
    edges = np.linspace(0, z_top, int(np.clip(math.sqrt(len(scored[0].z_spec)), 40, 140)) + 1)
    counts = [np.histogram2d(item.z_phot, item.z_spec, [edges, edges])[0] for item in scored]
    scale, ends = LogNorm(1, max(10, np.max(counts))), np.array([0, z_top])
    for panel, item, count in zip(panels, scored, counts, strict=True):
        image = panel.pcolormesh(edges, edges, np.ma.masked_equal(count, 0), norm=scale)
        for side in (-0.1, 0.1):
            panel.plot(ends, ends + side * (1 + ends), color="0.4", linestyle="--", linewidth=0.6)
        panel.set(xlim=ends, ylim=ends, aspect="equal", xlabel="z_spec", ylabel="z_phot", title=_label(item))
        panel.text(0.04, 0.96, f"δ0.1 = {100 * _within(item, 0.1).mean():.1f} %", transform=panel.transAxes, va="top")
    bar = figure.colorbar(image, ax=panels, label="objects", format="%g", shrink=0.8, aspect=30)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def _distributions(scored: Sequence[Scored], z_top: float) -> Any:
    figure, panels = _panels(len(scored), 3.4, 2.9, sharey=True)
    edges = np.linspace(0, z_top, int(np.clip(math.sqrt(len(scored[0].z_spec)), 10, 100)) + 1)
    for panel, item in zip(panels, scored, strict=True):
        truth = panel.stairs(np.histogram(item.z_spec, edges)[0], edges, fill=True, color="0.8")
        estimate = panel.stairs(np.histogram(item.z_phot, edges)[0], edges)
        panel.set(xlim=(0, z_top), xlabel="redshift", ylabel="objects", title=_label(item))
    _legend(figure, [truth, estimate], ["z_spec", "z_phot"])
    return figure


def _deltas(scored: Sequence[Scored], values: np.ndarray, name: str) -> Any:
    figure, panels = _panels(3, 3.2, 3.3 + 0.2 * math.ceil(len(scored) / 3), sharey=True)
    known = np.isfinite(values)
    count = int(np.clip(known.sum() // 150, 4, 24))
    low, high = np.percentile(values[known], [0.2, 99.8])
    bins = np.digitize(values[known], np.linspace(low, high, count + 1)[1:-1])
    sizes = np.bincount(bins)
    # A share of a handful of rows is noise.
    shown = sizes >= min(_FEWEST_IN_BIN, sizes.max())

    def means(of: np.ndarray) -> np.ndarray:
        return np.where(shown, np.bincount(bins, of[known]) / np.maximum(sizes, 1), np.nan)

    for panel, tolerance in zip(panels, (0.1, 0.2, 0.3), strict=True):
        lines = [panel.plot(means(values), 100 * means(_within(item, tolerance)), ".-", lw=1)[0] for item in scored]
        panel.set(ylim=(-2, 102), xlabel=name, ylabel=f"δ{tolerance} (%)")
        panel.grid(color="0.9")
    _legend(figure, lines, [*map(_label, scored)])
    return figure


def _pit(scored: Sequence[Scored]) -> Any:
    """A calibrated p(z) gives a flat histogram, and one that is too narrow piles up at both ends."""
    figure, panels = _panels(len(scored), 3.8, 3.0, sharey=True)
    for panel, item in zip(panels, scored, strict=True):
        assert item.pit is not None
        panel.hist(item.pit[np.isfinite(item.pit)].clip(0, 1), np.linspace(0, 1, 21), density=True)
        panel.axhline(1, color="black", linestyle="--", linewidth=0.8)
        panel.set(xlim=(0, 1), xlabel="PIT: the probability below z_spec", ylabel="density", title=_label(item))
    return figure


def _examples(scored: Sequence[Scored], z_top: float) -> Any:
    """The rows are evenly spaced in their rank by z_spec: none is chosen for its estimate."""
    z_spec, answered = scored[0].z_spec, np.flatnonzero(np.isfinite(scored[0].z_phot))
    ranked = answered[np.argsort(z_spec[answered], kind="stable")]
    rows = ranked[np.unique(np.linspace(0.03 * len(ranked), 0.97 * len(ranked), _EXAMPLES).astype(int))]
    figure, panels = _panels(len(rows), 3.2, 2.6)
    curves = []
    for number, item in enumerate(scored):
        assert item.model is not None and item.magnitudes is not None
        pdfs = Estimates(item.model, item.magnitudes[:, rows], item.label).pdf()
        for panel, pdf in zip(panels, pdfs, strict=True):
            (curve,) = panel.plot(grid(item.model, item.label), pdf, color=f"C{number}", linewidth=1.2)
        curves.append(curve)
    for panel, row in zip(panels, rows, strict=True):
        truth = panel.axvline(z_spec[row], color="black", linestyle="--", linewidth=0.8)
        panel.set(xlim=(0, z_top), ylim=(0, None), xlabel="redshift", ylabel="p(z)")
    _legend(figure, [*curves, truth], [*map(_label, scored), "z_spec"])
    return figure
