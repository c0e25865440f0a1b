"""Short spectra on a logarithmic axis, and the shifts along it that a changing speed gives them."""
