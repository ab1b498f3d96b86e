-- The sky is cut into declination zones, and each zone into cells of right ascension. Cells are at least three radii
-- on a side, so the circle round a row of a touches up to four, which are joined to the cells of b by equality.
-- Larger cells would mean more pairs to test, and smaller ones more cells to join.
CREATE OR REPLACE TEMP MACRO _photoz_cell_size(arcsec) AS greatest(3 * arcsec, 0.1) / 3600;

-- Counted at the zone's edge nearer the pole, so a zone that touches a pole is one cell.
CREATE OR REPLACE TEMP MACRO _photoz_cells_in(zone, size) AS
CAST(greatest(1, floor(360 * cos(radians(least(90, (abs(zone + 0.5) + 0.5) * size))) / size)) AS BIGINT);

-- The most that right ascension can differ within `radius` degrees of a point.
CREATE OR REPLACE TEMP MACRO _photoz_ra_reach(declination, radius) AS
CASE
    WHEN abs(declination) + radius >= 90 THEN 180
    ELSE degrees(asin(least(1, sin(radians(radius)) / cos(radians(declination))))) + 1e-9
END;

-- True, or an error.
CREATE OR REPLACE TEMP MACRO _photoz_has_position(name) AS (
    SELECT CASE WHEN count(*) = 2 THEN true ELSE error(concat(
        'xmatch needs the columns ra and dec, and ''', name,
        ''' lacks them. Name them with: photozdb load ... --column ra=NAME --column dec=NAME'
    )) END
    FROM (DESCRIBE FROM query_table(name))
    WHERE lower(column_name) IN ('ra', 'dec')
);

-- The rows that have a position, with its unit vector: a pair's distance then takes no trigonometry.
CREATE OR REPLACE TEMP MACRO _photoz_positions(numbered) AS TABLE
SELECT
    _photoz_row AS _row, ra::DOUBLE AS _ra, "dec"::DOUBLE AS _dec,
    cos(radians(_dec)) * cos(radians(_ra)) AS _x, cos(radians(_dec)) * sin(radians(_ra)) AS _y, sin(radians(_dec)) AS _z
-- The union lets a table with no position get as far as the error above.
FROM (FROM query_table(numbered) UNION ALL BY NAME SELECT NULL AS ra, NULL AS "dec" WHERE false)
WHERE abs(_ra) <= 360 AND abs(_dec) <= 90;

-- Each row of a, with its nearest row of b within the radius, or NULLs.
CREATE OR REPLACE TEMP MACRO xmatch(a, b, arcsec := 2) AS TABLE
WITH _photoz_a AS MATERIALIZED (SELECT row_number() OVER () AS _photoz_row, * FROM query_table(a)),
_photoz_b AS MATERIALIZED (SELECT row_number() OVER () AS _photoz_row, * FROM query_table(b)),
_photoz_a_zones AS (
    SELECT
        *, _photoz_cell_size(arcsec) AS _size, _photoz_ra_reach(_dec, arcsec / 3600) AS _reach,
        unnest(generate_series(
            floor((_dec - arcsec / 3600) / _size)::BIGINT, floor((_dec + arcsec / 3600) / _size)::BIGINT
        )) AS _zone
    FROM _photoz_positions('_photoz_a')
    WHERE CASE WHEN arcsec BETWEEN 0 AND 3600 THEN true ELSE error('xmatch takes a radius of 0 to 3600 arcsec.') END
),
_photoz_a_cells AS (
    SELECT
        _row, _x, _y, _z, _zone, _photoz_cells_in(_zone, _size) AS _cells,
        -- 720 keeps the angle positive, so that the remainder below wraps it at RA 0.
        unnest(generate_series(
            floor((_ra + 720 - _reach) / 360 * _cells)::BIGINT, floor((_ra + 720 + _reach) / 360 * _cells)::BIGINT
        )) AS _cell
    FROM _photoz_a_zones
),
_photoz_b_cells AS (
    SELECT
        _row, _x, _y, _z, floor(_dec / _photoz_cell_size(arcsec))::BIGINT AS _zone,
        _photoz_cells_in(_zone, _photoz_cell_size(arcsec)) AS _cells,
        floor((_ra + 720) / 360 * _cells)::BIGINT % _cells AS _cell
    FROM _photoz_positions('_photoz_b')
),
_photoz_pairs AS (
    SELECT
        p._row AS _a, q._row AS _b,
        sqrt((p._x - q._x) * (p._x - q._x) + (p._y - q._y) * (p._y - q._y) + (p._z - q._z) * (p._z - q._z)) AS _chord
    FROM _photoz_a_cells AS p
    JOIN _photoz_b_cells AS q ON p._zone = q._zone AND p._cell % p._cells = q._cell
),
_photoz_nearest AS (
    SELECT _a, arg_min(_b, _chord) AS _b, 7200 * degrees(asin(min(_chord) / 2)) AS _arcsec
    FROM _photoz_pairs
    WHERE _chord <= 2 * sin(radians(arcsec / 7200))
    GROUP BY _a
)
SELECT p.* EXCLUDE (_photoz_row), q.* EXCLUDE (_photoz_row), n._arcsec AS separation_arcsec
FROM _photoz_a AS p
LEFT JOIN _photoz_nearest AS n ON p._photoz_row = n._a
LEFT JOIN _photoz_b AS q ON n._b = q._photoz_row
WHERE _photoz_has_position(a) AND _photoz_has_position(b)
ORDER BY p._photoz_row;
