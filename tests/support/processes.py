import psutil


def have_ended(processes):
    """An orphan counts as ended before anybody has reaped it."""
    return all(_has_ended(process) for process in processes)


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
