"""The browser app: it serves one working folder on this machine, and calls the workflows."""
