"""The command line: arguments, exit statuses, log handlers, process settings and sweeps."""
