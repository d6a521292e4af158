"""How work runs: abortable threads, deadlines, releases, and the life cycle of a background run."""
