"""The default recipe: linear models on TF-IDF."""
