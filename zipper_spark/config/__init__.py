"""Reading and checking a configuration. It needs no Spark session."""
