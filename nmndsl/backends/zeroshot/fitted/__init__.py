"""The priors, the calibration and the word vectors that `fit` writes."""
