"""What a call tells the model. All output takes one path, which view.py shows in order:

    bytes > decode > strip codes > mask > select > word

The steps that the host takes too are in remote/: text.py, frames.py, lines.py and odd_lines.py.
"""
