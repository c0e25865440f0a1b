"""The 23 statistics of a vibration segment, p1-p11 of the signal and p12-p23 of its spectrum."""
