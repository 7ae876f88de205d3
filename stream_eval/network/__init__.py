"""What receiving and sending have in common: addresses, liblsl, MQTT, and how soon to try again."""

from collections.abc import Iterator

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 2.0  # Data is being lost meanwhile, so the back-off stays short.


def retry_delays_s() -> Iterator[float]:
    delay_s = FIRST_RETRY_S
    while True:
        yield delay_s
        delay_s = min(2 * delay_s, LAST_RETRY_S)
