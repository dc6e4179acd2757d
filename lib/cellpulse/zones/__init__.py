"""Population, commuting and gravity models by zone (Csáji et al. 2013, section 3.4)."""
