-- The sky is cut into declination zones, and each zone into cells of right ascension. Cells are at least
-- `size` degrees on a side, which is many times the radius, so the circle round a row of a touches one cell
-- or a few. Those are joined to the cells of b by equality.
CREATE OR REPLACE TEMP MACRO _photoz_cell_size(arcsec) AS greatest(16 * arcsec, 1) / 3600;

-- Counted at the zone's edge nearer the pole, so a zone that touches a pole is one cell.
CREATE OR REPLACE TEMP MACRO _photoz_cells_in(zone, size) AS
CAST(greatest(1, floor(360 * cos(radians(least(90, (abs(zone + 0.5) + 0.5) * size))) / size)) AS BIGINT);

-- The most that right ascension can differ within `radius` degrees of a point.
CREATE OR REPLACE TEMP MACRO _photoz_ra_reach(declination, radius) AS
CASE
    WHEN abs(declination) + radius >= 90 THEN 180
    ELSE degrees(asin(least(1, sin(radians(radius)) / cos(radians(declination))))) + 1e-9
END;

CREATE OR REPLACE TEMP MACRO _photoz_arcsec_between(ra1, dec1, ra2, dec2) AS
7200 * degrees(asin(least(1, sqrt(
    pow(sin(radians(dec2 - dec1) / 2), 2)
    + cos(radians(dec1)) * cos(radians(dec2)) * pow(sin(radians(ra2 - ra1) / 2), 2)
))));

-- Each row of a, with its nearest row of b within the radius, or NULLs.
CREATE OR REPLACE TEMP MACRO xmatch(a, b, arcsec := 2) AS TABLE
WITH _photoz_a AS MATERIALIZED (SELECT row_number() OVER () AS _a, * FROM query_table(a)),
_photoz_b AS MATERIALIZED (SELECT row_number() OVER () AS _b, * FROM query_table(b)),
_photoz_a_zones AS (
    SELECT
        _a, ra::DOUBLE AS _ra, "dec"::DOUBLE AS _dec, _photoz_cell_size(arcsec) AS _size,
        _photoz_ra_reach(_dec, arcsec / 3600) AS _reach,
        unnest(generate_series(
            floor((_dec - arcsec / 3600) / _size)::BIGINT, floor((_dec + arcsec / 3600) / _size)::BIGINT
        )) AS _zone
    FROM _photoz_a
    WHERE abs(ra) <= 360 AND abs("dec") <= 90
        AND CASE WHEN arcsec BETWEEN 0 AND 3600 THEN true ELSE error('xmatch takes a radius of 0 to 3600 arcsec.') END
),
_photoz_a_cells AS (
    SELECT
        _a, _ra, _dec, _zone, _photoz_cells_in(_zone, _size) AS _cells,
        -- 720 keeps the angle positive, so that the remainder below wraps it at RA 0.
        unnest(generate_series(
            floor((_ra + 720 - _reach) / 360 * _cells)::BIGINT, floor((_ra + 720 + _reach) / 360 * _cells)::BIGINT
        )) AS _cell
    FROM _photoz_a_zones
),
_photoz_b_cells AS (
    SELECT
        _b, ra::DOUBLE AS _ra, "dec"::DOUBLE AS _dec, floor(_dec / _photoz_cell_size(arcsec))::BIGINT AS _zone,
        _photoz_cells_in(_zone, _photoz_cell_size(arcsec)) AS _cells,
        floor((_ra + 720) / 360 * _cells)::BIGINT % _cells AS _cell
    FROM _photoz_b
    WHERE abs(ra) <= 360 AND abs("dec") <= 90
),
_photoz_pairs AS (
    SELECT _a, _b, _photoz_arcsec_between(p._ra, p._dec, q._ra, q._dec) AS _arcsec
    FROM _photoz_a_cells AS p
    JOIN _photoz_b_cells AS q ON p._zone = q._zone AND p._cell % p._cells = q._cell
),
_photoz_nearest AS (
    SELECT _a, arg_min(_b, _arcsec) AS _b, min(_arcsec) AS _arcsec
    FROM _photoz_pairs
    WHERE _arcsec <= arcsec
    GROUP BY _a
)
SELECT p.* EXCLUDE (_a), q.* EXCLUDE (_b), n._arcsec AS separation_arcsec
FROM _photoz_a AS p
LEFT JOIN _photoz_nearest AS n ON p._a = n._a
LEFT JOIN _photoz_b AS q ON n._b = q._b
ORDER BY p._a;
