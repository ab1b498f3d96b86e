-- The bands' constants and the two formulas are filled in from the same text that a catalog's view uses.
-- A band's offset and coefficient. WISE goes with any filter set.
CREATE OR REPLACE TEMP MACRO _photoz_band(band, filters) AS coalesce(
    {constants}[list_position({names}, lower(CASE WHEN lower(band) IN {wise} THEN band ELSE concat(filters, '_', band) END))],
    error(concat('ab() has no band ''', band, ''' in filters ''', filters, '''. It knows ', {known}, '.'))
);

-- The estimating functions find the band's name in this macro's text.
CREATE OR REPLACE TEMP MACRO ab(band, magnitude, ebv := 0, filters := 'sdss') AS
CASE WHEN concat('ab:', band, filters) NOTNULL THEN {corrected} END;

CREATE OR REPLACE TEMP MACRO nanomaggies(flux, transmission := 1, ivar := NULL) AS {nanomaggies};
