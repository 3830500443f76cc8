"""One stateless module an algorithm, and the registry that lists them."""
