-- What photozdb knows of a database's models and catalogs. See docs/formats.md.
CREATE SCHEMA _photozdb;

-- One row for each step applied. The highest is the schema's format version.
CREATE TABLE _photozdb.migrations (version INTEGER NOT NULL);

-- A dropped version keeps its row, with a NULL hash, so that its number is never given to another model.
CREATE TABLE _photozdb.models (
    name VARCHAR NOT NULL,
    version INTEGER NOT NULL,
    hash VARCHAR,
    info VARCHAR NOT NULL,  -- JSON, as in the model file
    bytes BIGINT NOT NULL,
    created TIMESTAMP NOT NULL  -- UTC
);

-- Model files in pieces, so that reading one does not need it in memory several times over.
CREATE TABLE _photozdb.model_parts (
    hash VARCHAR NOT NULL,
    part INTEGER NOT NULL,
    content BLOB NOT NULL
);

-- At most one row: 'name@3'. It names a version, so that training under that name does not move it.
CREATE TABLE _photozdb.default_model (reference VARCHAR NOT NULL);

CREATE TABLE _photozdb.catalogs (
    name VARCHAR NOT NULL,
    description VARCHAR NOT NULL  -- JSON: the sources, how they were read, and the annotations
);
