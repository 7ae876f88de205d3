"""What receiving and sending have in common: addresses, liblsl, MQTT, and how soon to try again."""

import logging
from collections.abc import Iterator

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 2.0  # Data is being lost meanwhile, so the back-off stays short.

# These libraries' trouble reaches the user as notices and errors. Logged, it would tear the dashboard.
for _library in ("mqtt", "amqtt", "transitions", "bumble"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def retry_delays_s() -> Iterator[float]:
    delay_s = FIRST_RETRY_S
    while True:
        yield delay_s
        delay_s = min(2 * delay_s, LAST_RETRY_S)
