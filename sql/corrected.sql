-- A published magnitude as a corrected AB one. Sentinels, in either input, are tested before any sum.
CASE
    WHEN NOT coalesce({ebv} BETWEEN 0 AND 90, false) OR NOT isfinite({magnitude}) OR {magnitude} <= 0 THEN NULL
    WHEN {magnitude} >= 99 AND {magnitude} < 100 THEN 99
    ELSE {magnitude} + {offset} - {coefficient} * {ebv}
END
