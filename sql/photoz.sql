-- What a UDF needs to know of a call: 'session.state|column names|model'. `texts` holds the start of the caller's text
-- for each magnitude, such as 'g' or 'CAST(g AS DOUBLE)', each followed by chr(31). Those that are columns' names let
-- the UDF catch bands in the wrong order, and those that are numbers a range of redshifts in their place.
CREATE OR REPLACE TEMP MACRO _photoz_key(texts, model) AS concat(
    _photoz_session(),
    '|',
    regexp_replace(texts, '(?:(?:CAST\()?(?:[A-Za-z_]\w*\.)?"?([\w.]+)"?(?: AS DOUBLE\))?|[^\x1f]*)\x1f', '\1,', 'g'),
    '|',
    model
);

CREATE OR REPLACE TEMP MACRO _photoz_text(magnitude) AS left(alias(magnitude), 48) || chr(31);

CREATE OR REPLACE TEMP MACRO photoz_grid(model := NULL) AS _photoz_grid(concat(_photoz_session(), '||', model), 0);
