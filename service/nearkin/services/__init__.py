"""A module or a folder for each use of the service, with no HTTP in it."""
