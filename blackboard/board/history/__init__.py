"""Working on the whole log: audit, verification, rollback, erasure, backup and restore."""
