"""A clustering's profile as one HTML page, for a reader who knows no statistics."""
