"""zipper-spark against the SQL and the libraries that it replaces: python -m benchmarks [NAME...]"""
