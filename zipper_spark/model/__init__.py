"""Plain values that describe a table. Nothing here runs a Spark job."""
