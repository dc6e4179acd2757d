"""Behaviour features and segments (Csáji et al. 2013, section 2)."""
