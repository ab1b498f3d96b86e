-- The error of `corrected.sql`'s magnitude. Beside a non-detection it is the 1σ limiting magnitude, if it can be one.
CASE
    WHEN {magnitude} > 0 AND {magnitude} < 90 THEN
        CASE WHEN {error} > 0 AND {error} < 99 THEN {error} + 0 * {dust} END
    WHEN ({magnitude} >= 90 AND {magnitude} < 150 OR {magnitude} = CAST('inf' AS DOUBLE)) AND {error} BETWEEN 10 AND 40
        THEN {error} + {offset} - {coefficient} * {dust}
END
