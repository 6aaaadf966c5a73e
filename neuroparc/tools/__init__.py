"""The jobs that describe or simulate: inspect, explain, simulate and demo."""
