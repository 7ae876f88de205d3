"""The built-in stages, which derive beats, rates, motion, SpO2 and skin responses from raw signals."""
