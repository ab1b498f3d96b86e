-- A flux as a corrected AB magnitude. One at or below zero was not detected, unless it is a catalog's -9999.
CASE
    WHEN {unobserved} OR NOT isfinite({flux}) THEN NULL
    WHEN {flux} > 0 THEN {zero_point} - 2.5 * log10({flux}) + {offset} - {coefficient} * {dust}
    WHEN {flux} NOT IN (-9999, -999, -99) THEN {undetected} + 0 * {dust}
END
