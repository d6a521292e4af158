"""A reader for each framework or protocol whose replies structure alone cannot settle."""
