"""Apache Mesos's v1 scheduler API and operator endpoints, as a state machine. `live/mesos_http` serves it."""
