"""The signed record, which shows that no log has been changed or removed. `store/seals.py` has its format."""
