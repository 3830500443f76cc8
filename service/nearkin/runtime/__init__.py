"""What all work runs under: the memory budget, threads, cancellation and progress."""
