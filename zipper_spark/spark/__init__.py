"""Access to Spark: its session, settings, catalog, files and JVM, and safe SQL text."""
