"""A narrow vision transformer, from image to logits and token relevance, as one CPU kernel.

At this size torch spends longer on calling its operations than on their arithmetic. The plain reference is
the torch network whose weights the kernel is given, with autograd for the traceback.
"""
