"""From tables, queries, databases, files and records to screened rows."""
