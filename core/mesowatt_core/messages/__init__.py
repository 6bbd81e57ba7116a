"""The messages between the state machines. Those that cross the wire have a protobuf twin."""
