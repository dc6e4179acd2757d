"""Outliers and evolving calling patterns by recursive density estimation (Iglesias et al. 2017)."""
