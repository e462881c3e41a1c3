"""The names of the files in a run's folder."""

PLAN, METRICS, VALIDATION = "plan.yaml", "metrics.jsonl", "validation.json"
LAST, BEST, REPORT = "model.safetensors", "best.safetensors", "report.html"
