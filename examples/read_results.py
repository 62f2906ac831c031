"""A service downstream: it reports each blocked call that it has not seen yet, and ends."""

from hookbus import ResultReader

with ResultReader(group="blocked-calls", start="oldest") as reader:
    # A service that never ends writes `for result in reader:`.
    while result := reader.read(timeout=0.2):
        if result.blocked:
            print(f"{result.source} was refused {result.data.get('tool')} by {result.blocked_by}")
        reader.ack(result)
