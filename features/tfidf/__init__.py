"""TF-IDF vectors of hashed terms, and linear models over them."""
