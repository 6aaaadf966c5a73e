"""The jobs on a cohort: training, evaluation and batches."""
