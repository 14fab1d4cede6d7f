"""Lists facts about the comments of the well-known sources, so that other modules need not hard-code their names."""

# These services give each comment a unique id. In a table that a user supplies, one id may belong to two comments.
SERVICE_SOURCES = ("guardian", "reddit", "twitter")

# In these sources a comment's time never changes, so all its versions lie on the same day.
FIXED_TIME_SOURCES = {"reddit", "twitter"}
