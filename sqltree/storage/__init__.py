"""Locations, credentials, file systems and uploads, and writing a thing whole."""
