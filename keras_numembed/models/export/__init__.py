"""Files that take a table's raw columns, and run without this package."""
