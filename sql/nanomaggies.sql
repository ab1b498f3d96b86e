-- A flux as an AB magnitude. One at or below zero was not detected, unless it is a catalog's -9999.
CASE
    WHEN isnan({flux}) OR {flux} IN (-9999, -999, -99) OR isnan({transmission}) OR NOT coalesce({transmission} > 0, false) THEN NULL
    WHEN {flux} <= 0 THEN 99
    ELSE 22.5 - 2.5 * log10({flux} / {transmission})
END
