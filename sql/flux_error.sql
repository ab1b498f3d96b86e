-- The error of `flux.sql`'s magnitude, or beside a non-detection the 1σ limiting magnitude.
-- Errors stop short of 99, which is a sentinel wherever the view is saved and read again.
CASE
    WHEN NOT ({error} > 0 AND isfinite({error} + {flux})) THEN NULL
    WHEN {flux} > 0 AND {error} NOTNULL THEN least(1.0857362047581294 * {error} / {flux}, 98) + 0 * {dust}
    WHEN {flux} NOT IN (-9999, -999, -99) THEN {zero_point} - 2.5 * log10({error}) + {offset} - {coefficient} * {dust}
END
