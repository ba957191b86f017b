"""The operations that change or check a table: read, check, compute, commit."""
