"""The spatial field, which makes a subject's errors move together."""
