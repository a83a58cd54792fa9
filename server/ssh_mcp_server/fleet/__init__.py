"""Many hosts in one bundle: who they are, and their sessions."""
