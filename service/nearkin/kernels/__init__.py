"""What compiled code is built from: the decorators, vector lanes and the thread pool."""
