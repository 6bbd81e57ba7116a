"""The things that are versioned apart."""

VERSION = "0.1.0"
FORMAT_VERSION = 3  # of run folders and traces
AGENT_PROTOCOL_VERSION = 4  # of the two gRPC streams
SCHEDULER_PROTOCOL_VERSION = 1
