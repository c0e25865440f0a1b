"""The figure of a diagnosis: described once as plain data, and drawn as SVG or with Matplotlib.

Matplotlib is far too slow for a report of a thousand figures, hence the second renderer.
"""
