"""Connections, the `_photozdb` schema and its registries, and the SQL functions."""
