"""The tools that a bundle can offer."""
