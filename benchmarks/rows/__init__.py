"""What is measured. Each module lists its rows in ROWS: functions from a plan to figures."""
