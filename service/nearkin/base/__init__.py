"""What algorithms are written against: the contracts, and the building blocks that they share."""
