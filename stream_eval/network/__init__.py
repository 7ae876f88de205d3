"""What receiving and sending have in common: addresses, liblsl's set-up and the MQTT client."""
