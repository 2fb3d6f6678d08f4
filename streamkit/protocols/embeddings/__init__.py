"""The wire formats that ask for vectors."""
