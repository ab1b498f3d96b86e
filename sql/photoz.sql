-- What a UDF needs to know of a call: 'session|column names|model'. `texts` holds the caller's text for each
-- magnitude, such as 'g' or 'CAST(g AS DOUBLE)'. The names let it catch bands in the wrong order.
CREATE OR REPLACE TEMP MACRO _photoz_key(texts, model) AS concat(
    '{session}|',
    array_to_string([regexp_extract(text, '^(?:CAST\()?(?:\w+\.)?"?(\w+)"?(?: AS DOUBLE\))?$', 1) FOR text IN texts], ','),
    '|',
    model
);

CREATE OR REPLACE TEMP MACRO photoz_grid(model := NULL) AS _photoz_grid(concat('{session}||', model), 0);
