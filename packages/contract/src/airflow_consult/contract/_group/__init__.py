"""Several interchangeable agents behind one client: the client, one request's way, and cool-downs."""
