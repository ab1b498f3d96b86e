-- The band constants and the two formulas are filled in from the same text that a catalog's view uses.
CREATE OR REPLACE TEMP MACRO _photoz_band(band, filters) AS
CASE
    {constants}
    ELSE error(concat('ab() has no band ''', band, ''' in filters ''', filters, '''. It knows ', {known}, '.'))
END;

CREATE OR REPLACE TEMP MACRO ab(band, magnitude, ebv := 0, filters := 'sdss') AS {corrected};

CREATE OR REPLACE TEMP MACRO nanomaggies(flux, transmission := 1) AS {nanomaggies};
