import time


def wait_until(condition, timeout=30.0, what=None):
    """The first true value of `condition()`. The timeout only ends a test that has failed anyway."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {timeout} s for {what or condition}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
