"""One module for each use of the service, with no HTTP in it."""
