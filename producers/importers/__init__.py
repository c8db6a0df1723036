"""Reads events and chat logs from files, as people really save them, in constant memory."""
