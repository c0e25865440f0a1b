"""Recordings: reading, checking, resampling, splitting and transforming them."""
