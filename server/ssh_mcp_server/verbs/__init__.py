"""The verbs of a bundle, one module each."""
