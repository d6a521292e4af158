"""Cloud-hosted agents as tools."""
