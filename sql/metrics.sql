-- The δ table. Rows with no label are left out; a row with no estimate is a miss.
-- `evaluate` has the same scores with weights and errors, in evaluation/scoring.py, and a test holds the two equal.
CREATE OR REPLACE TEMP MACRO photoz_metrics(tbl, spec, phot) AS TABLE
WITH _photoz_pairs AS (
    SELECT
        CAST(spec AS DOUBLE) AS _spec,
        -- Other tools write -1 or -99 for no estimate, but a regressor may dip just below 0.
        CASE WHEN isfinite(CAST(phot AS DOUBLE)) AND phot > -1 THEN CAST(phot AS DOUBLE) END AS _phot
    FROM query_table(tbl)
),
_photoz_errors AS (
    SELECT _phot - _spec AS _dz, (_phot - _spec) / (1 + _spec) AS _e
    FROM _photoz_pairs
    WHERE _spec > 0 AND isfinite(_spec)
)
SELECT
    count(*) AS n,
    count(*) - count(_e) AS n_null,
    100 * avg(coalesce(abs(_e) < 0.1, false)::INTEGER) AS delta_0_1,
    100 * avg(coalesce(abs(_e) < 0.2, false)::INTEGER) AS delta_0_2,
    100 * avg(coalesce(abs(_e) < 0.3, false)::INTEGER) AS delta_0_3,
    avg(abs(_dz)) AS mae,
    sqrt(avg(_e * _e)) AS rms,
    median(_e) AS bias,
    1.4826 * mad(_e) AS nmad,
    100 * avg(coalesce(abs(_e) > 0.15, true)::INTEGER) AS outliers
FROM _photoz_errors;
