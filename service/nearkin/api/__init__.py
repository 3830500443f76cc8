"""HTTP only: the app, thin routes, body decoding, replies and guards."""
