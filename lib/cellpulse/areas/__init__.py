"""Land-use profiles, their rhythms and their exceptional days (Dashdorj and Sobolevsky 2015)."""
