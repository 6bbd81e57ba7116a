"""The master on a real clock, behind a gRPC server."""
