"""The master on a real clock, behind a gRPC server and, if asked, an HTTP one for Mesos frameworks."""
