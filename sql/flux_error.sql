-- The error of `flux.sql`'s magnitude, or beside a non-detection the 1σ limiting magnitude. `error` is above 0, or NULL.
CASE
    WHEN {unobserved} OR NOT isfinite({flux}) THEN NULL
    WHEN {flux} > 0 THEN 2.5 / ln(10) * {error} / {flux}
    WHEN {flux} NOT IN (-9999, -999, -99) THEN {zero_point} - 2.5 * log10({error}) + {offset} - {coefficient} * {dust}
END
