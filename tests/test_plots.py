from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

import photozdb
from photozdb import PhotozError
from photozdb.evaluation.plots import draw
from photozdb.evaluation.scoring import Scored

POINT_FIGURES = {"z_phot_vs_z_spec", "n_of_z", "delta_by_redshift", "delta_by_magnitude"}
POINT_FIGURES |= {"scores_by_redshift", "scores_by_magnitude"}
Z_SPEC = np.linspace(0.2, 3.8, 1200)
MAGNITUDES = np.linspace(22, 18, 1200)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture
def figures(monkeypatch):
    """Each figure that is saved, by its name. Only one is rendered, since that takes most of the time."""
    saved, save = {}, Figure.savefig

    def saving(figure, path, **options):
        name = path.name.split(".")[1]
        saved[name] = figure
        return save(figure, path, **options | {"dpi": 40}) if name == "z_phot_vs_z_spec" else path.touch()

    monkeypatch.setattr(Figure, "savefig", saving)
    return saved


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def test_evaluate_draws_models_and_columns_side_by_side(con, figures):
    photozdb.load(
        con, photozdb.simulate(400, filters="sdss", seed=2).to_pandas().eval("theirs = z_spec + 0.3"), name="sky"
    )
    table = photozdb.evaluate(con, "sky", model="sdss-sky", estimate="theirs", weights="1 + id % 2", plots="new/plots")
    files = list(Path("new/plots").iterdir())
    assert {file.stem for file in files} == POINT_FIGURES | {"pit", "pdf_examples", "n_of_z_by_z_phot", "kinds"}
    assert imread("new/plots/z_phot_vs_z_spec.png").std() > 0.02
    for panel, row in zip(figures["z_phot_vs_z_spec"].axes, table.itertuples(), strict=False):
        assert (panel.get_title(), panel.texts[0].get_text()) == (row.model, f"δ0.1 = {row.delta_0_1:.1f} %")
    assert len(figures["pit"].axes) == 1 and len(figures["pdf_examples"].axes) == 6
    for panel in figures["pdf_examples"].axes:
        redshifts, density = panel.lines[0].get_data()
        assert np.trapezoid(density, redshifts) == pytest.approx(1, abs=0.01)
    # The stacked p(z) counts as many objects in each bin's width as the histograms do.
    with_pdf, without = figures["n_of_z"].axes
    redshifts, counts = with_pdf.lines[0].get_data()
    assert np.trapezoid(counts, redshifts) / with_pdf.patches[0].get_data().edges[1] == pytest.approx(
        table["n"][0], 0.01
    )
    assert not without.lines
    shares = figures["kinds"].axes[0].images[0].get_array()
    assert shares.sum(axis=1).tolist() == pytest.approx([100] * 3) and shares.diagonal().min() > 50


def test_the_figures_show_the_estimates_and_count_none_as_a_miss(figures):
    draw([Scored("half", Z_SPEC, np.where(Z_SPEC < 2, Z_SPEC * 0.95, np.nan))], MAGNITUDES, "r", "plots")
    assert set(figures) == POINT_FIGURES
    redshifts, shares = figures["delta_by_redshift"].axes[0].lines[0].get_data()
    assert set(shares[redshifts < 1.4]) == {100} and set(shares[redshifts > 2.6]) == {0}
    magnitudes, shares = figures["delta_by_magnitude"].axes[0].lines[0].get_data()
    assert set(shares[magnitudes > 20.7]) == {100} and set(shares[magnitudes < 19.3]) == {0}
    bias, _, outliers = (panel.lines[0].get_data() for panel in figures["scores_by_redshift"].axes[:3])
    np.testing.assert_allclose(bias[1][:2], -0.05 * bias[0][:2] / (1 + bias[0][:2]), rtol=0.01)
    assert (outliers[1][0], outliers[1][-1]) == (0, 100)
    assert [steps.get_data().values.sum() for steps in figures["n_of_z"].axes[0].patches] == [1200, 600]
    # Rows of the image are z_phot, so estimates that are too low lie under its diagonal.
    counts = figures["z_phot_vs_z_spec"].axes[0].collections[0].get_array().filled(0)
    assert counts.sum() == 600 and not np.tril(counts, -1).any() and np.triu(counts, 1).any()


def test_names_stay_text(figures):
    names = [r"$\nonsense{$", "_hidden", "../a/b"]
    draw([Scored(name, Z_SPEC, Z_SPEC) for name in names], MAGNITUDES, "$x^$", "plots")
    assert all(set(names) <= set(texts(figure)) for figure in figures.values())
    assert "$x^$ (AB magnitude)" in texts(figures["delta_by_magnitude"])
    assert {str(file) for file in Path().rglob("*.*")} == {f"plots/{name}.png" for name in POINT_FIGURES}


def test_one_row_with_no_estimate_and_no_magnitude_is_drawn(figures):
    one = np.array([1.0])
    draw([Scored("none", one, one * np.nan), Scored.of_column("wild", one, one * np.inf)], one * 99, "r", "plots")
    assert set(figures) == POINT_FIGURES - {"delta_by_magnitude", "scores_by_magnitude"}
    assert texts(figures["z_phot_vs_z_spec"]).count("δ0.1 = 0.0 %") == 2


def test_a_file_in_the_way_of_the_folder_is_kept():
    Path("plots").write_text("mine")
    with pytest.raises(PhotozError, match="cannot make the folder"):
        draw([Scored("a", Z_SPEC, Z_SPEC)], MAGNITUDES, "r", "plots")
    assert Path("plots").read_text() == "mine"
