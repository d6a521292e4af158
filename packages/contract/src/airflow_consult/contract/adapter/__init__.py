"""For vendor authors."""
