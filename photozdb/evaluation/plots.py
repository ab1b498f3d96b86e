"""The figures of `evaluate --plots` and `reproduce`, as PNG files."""

import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from photozdb import files
from photozdb.console import notice
from photozdb.errors import PhotozError
from photozdb.evaluation import scoring
from photozdb.evaluation.grouping import NULL, Groups
from photozdb.evaluation.scoring import ERROR, TOLERANCES, Scored
from photozdb.model.estimates import Estimates, grid
from photozdb.photometry.features import is_detected
from photozdb.photometry.kinds import KINDS
from photozdb.threads import in_threads

# Labels are users' names, in which $ is a dollar sign.
_STYLE: Any = {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False, "font.size": 9}
_DPI, _LONGEST_LABEL = 120, 44
_EXAMPLES, _FEWEST_IN_BIN = 6, 10
# The scores that are drawn against redshift and magnitude: each one's axis label, and its ideal value if it has one.
_DELTAS = {name: (f"δ{tolerance} (%)", None) for name, tolerance in TOLERANCES.items()}
_TRENDS = {
    "bias": ("bias", 0),
    "nmad": ("nmad", None),
    "outliers": ("outliers (%)", None),
    "coverage_68": ("coverage of the 68 % interval (%)", 68),
}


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

    target, has_redshift = make_folder(folder), np.flatnonzero(~np.isnan(scored[0].z_spec))
    with matplotlib.rc_context(_STYLE):
        figures: dict[str, Any] = {}
        if len(has_redshift):
            figures |= _redshift_figures([item[has_redshift] for item in scored], magnitudes[has_redshift], band_name)
        if with_kinds := [item for item in scored if item.kind_spec is not None and item.kind_spec.max() >= 0]:
            figures["kinds"] = _confusion(with_kinds)
        for name, figure in figures.items():
            with files.atomic(target / f"{prefix}{name}.png", overwrite=True) as partial:
                figure.savefig(partial, format="png", dpi=_DPI)
    notice(f"Wrote the figures to {target / f'{prefix}*.png'}")


def _redshift_figures(scored: Sequence[Scored], magnitudes: np.ndarray, band_name: str) -> dict[str, Any]:
    z_spec, detected = scored[0].z_spec, np.where(is_detected(magnitudes), magnitudes, np.nan)
    # Rounded up to a half. A few wild labels must not squeeze the rest into a corner.
    z_top = math.ceil(2 * min(z_spec.max(), 1.5 * np.percentile(z_spec, 99.5))) / 2
    by_z_spec = [_binned(item, z_spec) for item in scored]
    figures = {
        "z_phot_vs_z_spec": _densities(scored, z_top),
        "n_of_z": _distributions(scored, z_top),
        "delta_by_redshift": _trends(scored, _DELTAS, {"z_spec": by_z_spec}),
        "scores_by_redshift": _trends(
            scored, _TRENDS, {"z_spec": by_z_spec, "z_phot": [_binned(item, item.z_phot) for item in scored]}
        ),
    }
    if np.isfinite(detected).any():
        by_magnitude = {f"{band_name} (AB magnitude)": [_binned(item, detected) for item in scored]}
        figures["delta_by_magnitude"] = _trends(scored, _DELTAS, by_magnitude)
        figures["scores_by_magnitude"] = _trends(scored, _TRENDS, by_magnitude)
    if with_pdf := [item for item in scored if item.pit is not None and np.isfinite(item.pit).any()]:
        figures |= {"pit": _pit(with_pdf), "pdf_examples": _examples(with_pdf, z_top)}
        figures["n_of_z_by_z_phot"] = _tomography(with_pdf, z_top)
    return figures


def _panels(count: int, width: float, height: float, columns: int = 0, **shared: bool | str) -> tuple[Any, list[Any]]:
    """Made without pyplot, which would open windows and change a notebook's state."""
    from matplotlib.figure import Figure

    columns = columns or (2 if count == 4 else min(count, 3))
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


def _counts(item: Scored) -> np.ndarray:
    """Its weights, scaled to count as many objects as it has rows."""
    return np.ones(len(item.z_spec)) if item.weights is None else item.weights / item.weights.mean()


def _densities(scored: Sequence[Scored], z_top: float) -> Any:
    from matplotlib.colors import LogNorm
    from matplotlib.ticker import NullFormatter

    figure, panels = _panels(len(scored), 3.1, 3.3)
    edges = np.linspace(0, z_top, int(np.clip(math.sqrt(len(scored[0].z_spec)), 40, 140)) + 1)
    counts = [np.histogram2d(item.z_phot, item.z_spec, [edges, edges], weights=_counts(item))[0] for item in scored]
    scale, ends = LogNorm(1, max(10, np.max(counts))), np.array([0, z_top])
    for panel, item, count in zip(panels, scored, counts, strict=True):
        image = panel.pcolormesh(edges, edges, np.ma.masked_equal(count, 0), norm=scale)
        for side in (-0.1, 0.1):
            panel.plot(ends, ends + side * (1 + ends), color="0.4", linestyle="--", linewidth=0.6)
        panel.set(xlim=ends, ylim=ends, aspect="equal", xlabel="z_spec", ylabel="z_phot", title=_label(item))
        within = scoring.table(item)["delta_0_1"][0]
        panel.text(0.04, 0.96, f"δ0.1 = {within:.1f} %", transform=panel.transAxes, va="top")
    bar = figure.colorbar(image, ax=panels, label="objects", format="%g", shrink=0.8, aspect=30)
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure


def _edges(item: Scored, z_top: float) -> np.ndarray:
    return np.linspace(0, z_top, int(np.clip(math.sqrt(len(item.z_spec)), 10, 100)) + 1)


def _stacked(item: Scored, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The model's grid, and the sum of the rows' p(z) there."""

    def on_chunk(rows: slice) -> np.ndarray:
        assert item.model is not None and item.inputs is not None
        return counts[rows] @ np.nan_to_num(Estimates(item.model, item.inputs[rows], item.label).pdf())

    assert item.model is not None
    return grid(item.model, item.label), np.sum(in_threads(on_chunk, Estimates.chunks(len(counts))), axis=0)


def _draw_distribution(panel: Any, item: Scored, counts: np.ndarray, edges: np.ndarray) -> dict[str, Any]:
    """N(z) of the labels, of the estimates, and of the stacked p(z). Gives the entries of the legend."""
    true, estimated = (np.histogram(redshifts, edges, weights=counts)[0] for redshifts in (item.z_spec, item.z_phot))
    entries = {"z_spec": panel.stairs(true, edges, fill=True, color="0.8"), "z_phot": panel.stairs(estimated, edges)}
    if item.pit is not None:
        redshifts, density = _stacked(item, counts)
        (entries["stacked p(z)"],) = panel.plot(redshifts, density * edges[1], color="C3", linewidth=1.2)
    panel.set(xlim=(0, edges[-1]), xlabel="redshift", ylabel="objects")
    return entries


def _distributions(scored: Sequence[Scored], z_top: float) -> Any:
    figure, panels = _panels(len(scored), 3.4, 2.9, sharey=True)
    entries: dict[str, Any] = {}
    for panel, item in zip(panels, scored, strict=True):
        entries |= _draw_distribution(panel, item, _counts(item), _edges(item, z_top))
        panel.set(title=_label(item))
    _legend(figure, [*entries.values()], [*entries])
    return figure


def _tomography(scored: Sequence[Scored], z_top: float) -> Any:
    """The bins are those of `--by z_phot`."""
    groups = [Groups.of_bins("z_phot", item.z_phot).members() for item in scored]
    bins = [(item, *group) for item, members in zip(scored, groups, strict=True) for group in members]
    bins = [(item, name, rows) for item, name, rows in bins if name != NULL]
    figure, panels = _panels(len(bins), 3.2, 2.7)
    for panel, (item, name, rows) in zip(panels, bins, strict=True):
        entries = _draw_distribution(panel, item[rows], _counts(item)[rows], _edges(item, z_top))
        bias, error = scoring.scores(item[rows])["mean_z_bias"]
        title = f"{_label(item)}, z_phot {name}\nbias of the mean: ({bias:.4f} ± {error:.4f})(1+z)"
        panel.set_title(title, fontsize=9)
    _legend(figure, [*entries.values()], [*entries])
    return figure


def _binned(item: Scored, values: np.ndarray) -> pd.DataFrame:
    """The scores in even bins of `values` and in both tails, with each bin's mean value as `x`."""
    is_known = np.isfinite(values)
    low, high = np.percentile(values[is_known], [2, 98]) if is_known.any() else (0, 1)
    edges = np.linspace(low, high, int(np.clip(is_known.sum() // 300, 3, 16)))
    item = replace(item, inputs=None)
    bins = Groups.of_bins("bin", np.where(is_known, values, np.nan), edges.tolist())
    table = scoring.by_group(lambda rows: scoring.scores(item[rows]) | {"x": values[rows].mean()}, bins)[1:]
    # The scores of a handful of rows are noise.
    return table[(table["bin"] != NULL) & (table["n"] >= min(_FEWEST_IN_BIN, table["n"].max()))]


def _trends(scored: Sequence[Scored], shown: dict[str, tuple[str, Any]], tables: dict[str, list[pd.DataFrame]]) -> Any:
    """A panel for each score that is shown, and each quantity by which there is a table for every estimator."""
    has_pdf = any(item.pit is not None for item in scored)
    names = [name for name in shown if has_pdf or name != "coverage_68"]
    height = 2.7 + 0.25 * math.ceil(len(scored) / 3) / len(tables)
    figure, panels = _panels(len(names) * len(tables), 2.9, height, len(names))
    lines = {}
    for panel, (quantity, name) in zip(panels, itertools.product(tables, names), strict=True):
        for number, table in enumerate(tables[quantity]):
            if name in table:
                x, y, errors = (table[column].to_numpy() for column in ("x", name, name + ERROR))
                (lines[number],) = panel.plot(x, y, ".-", color=f"C{number}", linewidth=1)
                panel.fill_between(x, y - errors, y + errors, color=f"C{number}", alpha=0.2, linewidth=0)
        label, ideal = shown[name]
        if ideal is not None:
            panel.axhline(ideal, color="black", linestyle="--", linewidth=0.8)
        panel.set(xlabel=quantity, ylabel=label)
        panel.grid(color="0.9")
    _legend(figure, [*lines.values()], [*map(_label, scored)])
    return figure


def _confusion(scored: Sequence[Scored]) -> Any:
    figure, panels = _panels(len(scored), 3.3, 3.3)
    for panel, item in zip(panels, scored, strict=True):
        assert item.kind_spec is not None
        table = scoring.table(item, Groups("kind", item.kind_spec, KINDS)).set_index("kind").reindex(KINDS)
        shares = table[[f"as_{kind}" for kind in KINDS]].to_numpy()
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=150)
        for true, named in np.argwhere(np.isfinite(shares)):
            panel.text(named, true, f"{shares[true, named]:.1f} %", ha="center", va="center")
        panel.set_xticks(range(len(KINDS)), KINDS)
        panel.set_yticks(range(len(KINDS)), KINDS)
        panel.set(xlabel="likeliest kind", ylabel="kind_spec", title=_label(item))
    return figure


def _pit(scored: Sequence[Scored]) -> Any:
    """A calibrated p(z) gives a flat histogram, and one that is too narrow piles up at both ends."""
    figure, panels = _panels(len(scored), 3.8, 3.0, sharey=True)
    for panel, item in zip(panels, scored, strict=True):
        assert item.pit is not None
        panel.hist(item.pit.clip(0, 1), np.linspace(0, 1, 21), weights=_counts(item), density=True)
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
        assert item.model is not None and item.inputs is not None
        pdfs = Estimates(item.model, item.inputs[rows], item.label).pdf()
        for panel, pdf in zip(panels, pdfs, strict=True):
            (curve,) = panel.plot(grid(item.model, item.label), pdf, color=f"C{number}", linewidth=1.2)
        curves.append(curve)
    for panel, row in zip(panels, rows, strict=True):
        truth = panel.axvline(z_spec[row], color="black", linestyle="--", linewidth=0.8)
        panel.set(xlim=(0, z_top), ylim=(0, None), xlabel="redshift", ylabel="p(z)")
    _legend(figure, [*curves, truth], [*map(_label, scored), "z_spec"])
    return figure
