"""Results of days long past."""

from tests.support.records import add_result

FIRST, SECOND, THIRD = "2024-03-01", "2024-03-02", "2024-03-03"
FIRST_MS, DAY_MS, DAY = 1_709_251_200_000, 86_400_000, 86_400


def add_days(bus, days=3, each=5):
    """Returns the ids. In a day's file, result N is on line N + 2."""
    for day in range(days):
        for number in range(each):
            add_result(
                bus, f"{day}-{number}", at=f"{FIRST_MS + day * DAY_MS + number}-0", data={"amount": 40}
            )
    return [f"{day}-{number}" for day in range(days) for number in range(each)]


def keeping_from(bus, day):
    """The retention that keeps the files from this day on, 0 being the first."""
    return bus.now() - FIRST_MS / 1000 - (day + 0.5) * DAY
