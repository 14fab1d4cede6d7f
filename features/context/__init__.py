"""Features from a comment's thread."""
