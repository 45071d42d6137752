"""Long-lived Python workers under one coordinator. Knows a job's plan and handler only by name."""
