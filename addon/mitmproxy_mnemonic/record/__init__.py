"""What a flow holds beyond HTTP: enough to show a request to a person, and to run it again without a server."""
