"""What a study found: its tables, figures and prose."""
