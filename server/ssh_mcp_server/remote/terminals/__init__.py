"""Terminals, and who may be given a password on one.

To follow the sudo password, read sight.py (who asks), sudo_password.py (whether to answer),
sudo_typing.py (how), and sudo.py (the hidden terminal of a command that has none).
"""
