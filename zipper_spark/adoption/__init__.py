"""Taking over a table that exists."""
