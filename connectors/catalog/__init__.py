"""A table or query in Spark's catalog as a source."""
