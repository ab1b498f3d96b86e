-- The type that holds every value of each text column exactly, and whether its values need no tidying first.
-- Integers too long for a DOUBLE, and those with leading zeros, are ids: they never become floats.
WITH cells AS (
    SELECT unnest([{columns}]) AS cell, unnest(range({count})) AS place FROM ({rows})
),
tidied AS (
    SELECT
        place, cell, {tidied} AS text,
        regexp_full_match(text, '[-+]?\d+') AS is_whole,
        regexp_full_match(text, '[-+]?\d{{17,}}(\.0*)?') AS is_long
    FROM cells
)
SELECT
    CASE
        -- Nothing but minus signs is the sign of a declination, and not a missing number.
        WHEN count(text) = 0 THEN CASE WHEN bool_and(trim(cell) = '-') THEN 'VARCHAR' END
        WHEN bool_or(is_whole AND regexp_matches(text, '^0\d')) THEN 'VARCHAR'
        WHEN bool_and(is_whole) AND count(try_cast(text AS BIGINT)) = count(text) THEN 'BIGINT'
        WHEN bool_and(is_whole) AND count(try_cast(text AS UBIGINT)) = count(text) THEN 'UBIGINT'
        WHEN bool_or(is_long) THEN
            CASE WHEN bool_and(regexp_full_match(text, '-?\d+(\.0*)?') AND try_cast(text AS BIGINT) NOTNULL OR text ISNULL)
            THEN 'BIGINT' ELSE 'VARCHAR' END
        WHEN count(try_cast(text AS DOUBLE)) = count(text) AND NOT bool_or(contains(text, '_')) THEN 'DOUBLE'
        WHEN bool_and(lower(text) IN ('true', 'false')) THEN 'BOOLEAN'
        WHEN bool_and(regexp_full_match(text, '\[(-?\d{{1,18}}|null|, ?)*\]')) THEN 'BIGINT[]'
        WHEN bool_and(regexp_full_match(text, '\[(-?\d{{1,16}}(\.\d*)?([eE][-+]?\d+)?(, ?|\])|(null|-?Infinity|NaN)(, ?|\]))+')) THEN 'DOUBLE[]'
        ELSE 'VARCHAR'
    END,
    bool_and(cell IS NOT DISTINCT FROM text),
    count(*)
FROM tidied
GROUP BY place
ORDER BY place
