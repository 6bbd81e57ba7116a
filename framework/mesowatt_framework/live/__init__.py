"""A framework on a real clock, as a gRPC client."""
