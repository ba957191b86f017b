"""Self-contained HTML pages: about one table's history, and about many tables' last night."""
