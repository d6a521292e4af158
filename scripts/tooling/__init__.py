"""What the nox sessions and the packaging tests share."""
