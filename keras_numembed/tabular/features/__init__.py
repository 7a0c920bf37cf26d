"""From a table's numbers and categories to vectors."""
