"""Judges a call by what it does: the hosts that it reaches, the files that it opens, the paths it climbs."""
