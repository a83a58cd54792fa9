"""The client's part of the srt sandbox: settings out, hints back. remote/sandbox/ has the rest."""
