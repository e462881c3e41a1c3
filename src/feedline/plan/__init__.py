"""The typed plan and its messages."""
