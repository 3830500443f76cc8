"""From a request's bytes to its route's schema."""
