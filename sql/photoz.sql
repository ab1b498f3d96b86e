-- Which session a call comes from, and which of its lists of models is current.
CREATE OR REPLACE TEMP MACRO _photoz_session() AS '{state}';

-- The caller's text for an argument. Once the CASE is simplified no column is left in it, so DuckDB folds the result
-- into a constant, and does not ask Python about it for each chunk.
CREATE OR REPLACE TEMP MACRO _photoz_text(argument) AS
regexp_extract(alias(CASE WHEN false THEN argument END), '(?s)THEN \((.*)\) ELSE', 1);

-- An estimating UDF takes a key, and a STRUCT of its inputs. The key is the number of a call, which Python settles
-- once as the query is planned, plus the row's kind.
CREATE OR REPLACE TEMP MACRO _photoz_key(function, given, model, kind, ends) AS
_photoz_call(_photoz_session(), function, given, CAST(model AS VARCHAR), _photoz_text(kind), ends) + {kind_code};

-- A model's inputs from a whole row. Each name is a constant, so DuckDB reads no other column of the table.
CREATE OR REPLACE TEMP MACRO _photoz_input(whole_row, model, place) AS
TRY_CAST(struct_extract(whole_row, _photoz_column(_photoz_session(), typeof(whole_row), model, place)) AS DOUBLE);

CREATE OR REPLACE TEMP MACRO _photoz_inputs(whole_row, model) AS row({inputs});

CREATE OR REPLACE TEMP MACRO photoz_grid(model := NULL) AS _photoz_grid(_photoz_session(), CAST(model AS VARCHAR));
