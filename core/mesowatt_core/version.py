"""The three things that are versioned apart."""

VERSION = "0.1.0"
FORMAT_VERSION = 1  # of run folders and traces
PROTOCOL_VERSION = 1  # of the gRPC streams
