"""One self-contained HTML page about a table's history."""
