"""Users' own tables of comments, labels and votes."""
