"""A vision transformer, from image to logits and token relevance, as CPU kernels.

Numba compiles slices, allocations and tuples of arrays slowly, and the first diagnosis waits for it. So the
kernels take two flat float32 arrays, the weights and a work array, and address both by offsets.
"""
