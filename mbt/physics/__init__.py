"""Bearing kinematics, and simulated machines."""
