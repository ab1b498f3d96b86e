"""The built-in models of the whole sky on the real test files, through SQL: python -m benchmarks.sky"""

import warnings

import photozdb
from benchmarks.timing import real_data, report
from photozdb.photometry.kinds import KINDS

FILTERS = {"galaxies_des": "decam"}
SDSS = "u, g, r, i, z"
WISE, VEGA = "w1, w2", "w1 - 2.699, w2 - 3.339"
PS1 = "ps1_g, ps1_r, ps1_i, ps1_z, ps1_y"
DECAM = "decam_g, decam_r, decam_i, decam_z, decam_y"
# Each sample's kind and bands, and the least δ0.1 with the kind given and with none.
SAMPLES = {
    "sky_sdss": ("galaxy", SDSS, 94.5, 93.0),
    "quasars_dr5q": ("quasar", f"{SDSS}, {WISE}", 87.5, 86.5),
    "quasars_s82_wise": ("quasar", f"{SDSS}, {WISE}", 93.0, 92.3),
    "quasars_boss": ("quasar", SDSS, 77.5, 75.5),
    "quasars_2slaq": ("quasar", SDSS, 70.5, 70.0),
    "quasars_distant": ("quasar", SDSS, 96, 83),
    "galaxies_sdss": ("galaxy", SDSS, None, None),
    "galaxies_lrg_wise": ("galaxy", f"{SDSS}, {WISE}", None, None),
    "quasars_ps1": ("quasar", f"{PS1}, {WISE}", 87, None),
    "galaxies_des": ("galaxy", DECAM, None, None),
}
MOST_NMAD = {"galaxies_lrg_wise": 0.049, "galaxies_des": 0.017}
DISTANT = "photoz_full(sky).p_quasar * photoz_prob(sky, kind := 'quasar', z_min := 3)"


def one(con, query):
    return con.sql(query).fetchall()[0][0]


def of_kind(con, sample, kind):
    """What follows FROM, for a sample's rows of one kind under the alias `sky`."""
    return f"{sample} sky WHERE " + (f"kind_spec = '{kind}'" if "kind_spec" in con.table(sample).columns else "true")


def scores(con, rows, call):
    """The δ table of a call that gives a STRUCT like `photoz_full`'s, with the coverage of its 68 % intervals."""
    con.execute(f"CREATE OR REPLACE TEMP TABLE scored AS SELECT z_spec, unnest({call}) FROM {rows} AND z_spec > 0")
    coverage = "SELECT 100 * avg(coalesce(z_spec BETWEEN z_lo AND z_hi, false)::INT) FROM scored"
    return con.sql(f"SELECT *, ({coverage}) AS coverage FROM photoz_metrics('scored', z_spec, z)").df().iloc[0]


def named_rightly(con, rows, inputs, kind):
    """The percentage of rows whose likeliest kind is `kind`, which is SQL."""
    chances = "[f.p_star, f.p_galaxy, f.p_quasar]"
    likeliest = f"{list(KINDS)}[list_position({chances}, list_max({chances}))]"
    estimates = f"SELECT {kind} AS truth, photoz_full({inputs}) AS f FROM {rows}"
    return one(con, f"SELECT 100 * avg(coalesce({likeliest} = truth, false)::INT) FROM ({estimates})")


def flagged(con, rows, inputs, flag):
    return one(con, f"SELECT 100 * avg((photoz_full({inputs}).flag & {flag} > 0)::INT) FROM {rows}")


def redshifts(con):
    for sample, (kind, bands, least_given, least_unknown) in SAMPLES.items():
        rows, is_tabled = of_kind(con, sample, kind), least_unknown is not None
        given, unknown, given_positional, unknown_positional = (
            scores(con, rows, f"photoz_full({inputs}{option})")
            for inputs in ("sky", bands)
            for option in (f", kind := '{kind}'", "")
        )
        if sample in ("quasars_ps1", "galaxies_des"):
            least_unknown = round(given.delta_0_1 - 3, 1)
        most_nmad, most_outliers = MOST_NMAD.get(sample), None
        if sample == "galaxies_sdss":
            rival = scores(con, rows, "{z: z_sdss, z_lo: z_sdss - z_sdss_err, z_hi: z_sdss + z_sdss_err}")
            most_nmad, most_outliers = round(rival.nmad, 5), round(rival.outliers, 2)

        print(f"\n{sample}, {given.n:,.0f} of the kind {kind}")
        for what, whole, positional, least in (
            ("the kind given", given, given_positional, least_given),
            ("no kind", unknown, unknown_positional, least_unknown),
        ):
            report(f"δ0.1, {what}", whole.delta_0_1, at_least=least, unit="%")
            report("  positional", positional.delta_0_1, at_least=least and least - 0.5, unit="%")
        report("nmad, the kind given", 100 * given.nmad, at_most=most_nmad and 100 * most_nmad, unit="%")
        report("  positional", 100 * given_positional.nmad, at_most=most_nmad and 105 * most_nmad, unit="%")
        report("outliers, the kind given", given.outliers, at_most=most_outliers, unit="%")
        limits = {"at_least": 62, "at_most": 74} if is_tabled else {}
        report("coverage of the 68 % intervals, the kind given", given.coverage, unit="%", **limits)
        report("  positional", given_positional.coverage, unit="%", **limits)
        report("flag 32", flagged(con, rows, "sky", 32), unit="%")


def fewer_bands(con):
    print("\nWith fewer bands, and the kind given")
    for sample, bands in (
        ("galaxies_des", "decam_g, decam_r, decam_z"),
        ("galaxies_des", "decam_g, decam_r, decam_i, decam_z"),
        ("quasars_ps1", PS1),
        ("quasars_s82_wise", SDSS),
    ):
        kind = SAMPLES[sample][0]
        table = scores(con, of_kind(con, sample, kind), f"photoz_full({bands}, kind := '{kind}')")
        detail = f"nmad {table.nmad:.4f}, coverage {table.coverage:.1f} %"
        report(f"δ0.1 of {sample} from {bands.count(',') + 1} bands", table.delta_0_1, unit="%", detail=detail)


def kinds(con):
    print("\nKinds named rightly")
    for sample, least in (("sky_sdss", 88), ("sky_wise", 91)):
        report(sample, named_rightly(con, f"{sample} sky", "sky", "kind_spec"), at_least=least, unit="%")
    mixed = [(sample, kind) for sample in ("sky_sdss", "sky_wise") for kind in KINDS]
    single = [(sample, kind) for sample, (kind, *_) in SAMPLES.items() if sample != "sky_sdss"]
    for sample, kind in [*mixed, ("stars_sdss", "star"), ("galaxies_lrg_wise", "star"), *single]:
        optical = SAMPLES[sample][1].removesuffix(f", {WISE}") if sample in SAMPLES else SDSS
        rows = of_kind(con, sample, kind)
        bare, whole = (named_rightly(con, rows, inputs, f"'{kind}'") for inputs in (optical, "sky"))
        detail = f"{bare:.1f} % without WISE and errors"
        report(f"{sample}: {kind}", whole, at_least=round(bare - 3, 1), unit="%", detail=detail)


def vega(con):
    print("\nFlag 8 in sky_wise")
    for kind in KINDS:
        rows = of_kind(con, "sky_wise", kind)
        mistaken = flagged(con, rows, f"{SDSS}, {VEGA}", 8)
        report(f"{kind}, Vega by mistake", mistaken, at_least=90, unit="%")
        report(f"{kind}, AB", flagged(con, rows, "sky", 8), at_most=1.5, unit="%")


def distant_quasars(con):
    print(f"\nQuasars above z = 3 in sky_sdss, by {DISTANT}")
    rows = con.sql(f"SELECT kind_spec = 'quasar' AND z_spec > 3 AS is_wanted, {DISTANT} AS p FROM sky_sdss sky").df()
    for limit in (0.3, 0.5, 0.8, 0.9):
        is_wanted, is_chosen = rows.is_wanted.fillna(False), rows.p > limit
        both = (is_wanted & is_chosen).sum()
        for what, count in (("completeness", is_wanted.sum()), ("purity", is_chosen.sum())):
            report(f"{what} above {limit}", 100 * both / count, unit="%", detail=f"{both} of {count}")


def loaded(folder):
    """A connection that has each sample's test file under the sample's name."""
    con = photozdb.connect(":memory:")
    for sample in (*SAMPLES, "sky_wise", "stars_sdss"):
        photozdb.load(con, folder / f"{sample}_test.parquet", name=sample, filters=FILTERS.get(sample))
    return con


def main():
    warnings.simplefilter("ignore", photozdb.PhotozWarning)
    con = loaded(real_data())
    for measure in (redshifts, fewer_bands, kinds, vega, distant_quasars):
        measure(con)


if __name__ == "__main__":
    main()
