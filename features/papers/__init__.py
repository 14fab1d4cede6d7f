"""The features of Yin et al. 2009 and Kennedy et al. 2017."""
