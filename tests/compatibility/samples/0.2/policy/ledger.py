import os


def sync(event):
    if os.environ.get("LEDGER_IS_DOWN"):
        raise ConnectionError("the ledger is down")
    event.set("synced", True)
