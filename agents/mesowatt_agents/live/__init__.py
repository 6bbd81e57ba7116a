"""A group of agents on a real clock, as a gRPC client."""
