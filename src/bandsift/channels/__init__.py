"""Bands to channels: scaling, luminance, colour spaces, indices and the band PCA."""
