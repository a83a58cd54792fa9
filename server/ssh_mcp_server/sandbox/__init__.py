"""Runs commands under srt, with a policy that they cannot get round."""
