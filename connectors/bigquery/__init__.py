"""BigQuery, as a source of Reddit comments and as a destination for scores."""
