"""Runs commands under srt, with a policy that they cannot get round.

    supervisor -- socket pair --> srt > bubblewrap > inside.py > bash -c COMMAND

session.py takes the client's requests. plan.py, in a forked child, checks the policy against the
host. srt.py starts what the plan says, probes.py tries it, and watch.py tells when it is stale.
"""
