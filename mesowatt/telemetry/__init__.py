"""Power samples over MQTT, from agents to cappers and dashboards. Nothing else in a run depends on them."""
