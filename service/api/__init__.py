"""HTTP only: routes, bodies, and the way from a Status to a response."""
