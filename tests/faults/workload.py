"""The calls that agents make, and what policy.yaml says of them, worked out without the product."""

BUDGET = 200
ALWAYS = 99  # failures: more than any worker retries


def random_call(random, now, with_order_keys):
    """Accounts last two seconds and all agents share them, so budgets are raced for all through a run."""
    period = int(now / 2)
    [tool] = random.choices(["search", "pay", "drop_table"], [65, 30, 5])
    params = {}
    if tool == "pay":
        params["account"] = f"{period}-{random.randrange(3)}"
        params["amount"] = random.randint(1, 9)
        params["currency"] = "EUR" if random.random() < 0.8 else "XTS"
    # A worker runs quick events on its reading thread and slow ones on others. Each way gets its periods.
    if period % 2 and random.random() < 0.05:
        params["seconds"] = random.uniform(0.01, 0.15)
    if random.random() < 0.005:
        params["failures"] = random.choice([1, 1, 2, ALWAYS])
    if with_order_keys and random.random() < 0.1:
        params["order_key"] = f"pipeline-{random.randrange(3)}"
    return {"tool": tool, "params": params}


def is_forbidden(data):
    return (
        data["tool"] == "drop_table"
        or data["params"].get("currency", "EUR") != "EUR"
        or "fork" in data["params"]
    )


def cannot_pass(data):
    return is_forbidden(data) or is_hopeless(data)


def is_hopeless(data):
    return data["params"].get("failures") == ALWAYS or "crash" in data["params"]
