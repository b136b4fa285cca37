"""Assemble a running process: settings, loading the app, wiring, schedules and telemetry."""
