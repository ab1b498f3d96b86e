-- The error of `corrected.sql`'s magnitude. Beside a non-detection it is the 1σ limiting magnitude, if it can be one.
CASE
    WHEN {unobserved} THEN NULL
    WHEN {magnitude} > 0 AND {magnitude} < 90 THEN
        CASE WHEN {error} > 0 AND ({error} < 99 OR isfinite({error}) AND floor({error}) NOT IN (99, 999, 9999)) THEN {error} END
    WHEN ({magnitude} >= 90 AND {magnitude} < 150 OR {magnitude} = CAST('inf' AS DOUBLE)) AND {error} BETWEEN 10 AND 40
        THEN {error} + {offset} - {coefficient} * {dust}
END
