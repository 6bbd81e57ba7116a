"""The wire: gRPC messages and streams, and what the live drivers of all three components share."""

import os

# gRPC reads these when it is first imported. Its fork handlers can abort a child that is about to exec,
# and its own log repeats, less clearly, the errors that we report.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
