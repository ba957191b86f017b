"""JSON records in plain Python. This code runs on the executors, and imports no other part of the package."""
