-- From here on a band's name says its filter, and the built-in model is chosen by the bands that are passed.
-- Users' own views bind to the columns of catalogs' views, so those stay as they are until `catalogs refresh`.

-- A database whose default was the one built-in model keeps it.
INSERT INTO _photozdb.default_model
SELECT 'sdss-wise-quasars' WHERE NOT EXISTS (FROM _photozdb.default_model);
