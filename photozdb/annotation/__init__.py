"""One engine that adds estimates to catalogs, files, lakes and tables in memory."""
