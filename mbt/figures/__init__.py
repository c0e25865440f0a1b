"""The figure of a diagnosis: described once as plain data, and drawn as SVG or with Matplotlib.

Matplotlib needs a third of a second per figure, too slow for a report of a thousand; `svg` needs milliseconds.
"""
