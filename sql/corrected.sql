-- A published magnitude as a corrected AB one. Sentinels are tested before any sum.
-- `dust` is NULL where the row's extinction is unknown, and then so is the result.
CASE
    WHEN {unobserved} THEN NULL
    WHEN {magnitude} > 0 AND {magnitude} < 90 THEN {magnitude} + {offset} - {coefficient} * {dust}
    WHEN {magnitude} >= 90 AND {magnitude} < 150 OR {magnitude} = CAST('inf' AS DOUBLE) THEN {undetected} + 0 * {dust}
END
