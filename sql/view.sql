-- A catalog's view: plain SQL, so that any DuckDB client can read it.
CREATE OR REPLACE VIEW {view} AS
SELECT {derived}, * EXCLUDE ({listed})
FROM (SELECT {computed}, {others} FROM {table})
