"""Makes the demo: its pictures and its small base model, from nothing but a seed."""
