"""Signatures to scores, and scores to calibrated probabilities."""
