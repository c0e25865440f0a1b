"""Shapley values of a model's inputs: which coalitions to ask about, and what each is worth."""
